"""The memory that each sealed library adds to a program."""

import json
import statistics
import subprocess
import sys

from rig.build import Word, protected, why_not_sealed

from .results import Table

# Prints by how many KiB each library's first use has made the process grow.
PROGRAM = """
import json
from importlib import import_module
def sizes():
    lines = dict(line.split()[:2] for line in open("/proc/self/smaps_rollup"))
    return int(lines["Rss:"]), int(lines["Pss:"]), int(lines["Anonymous:"])
uses = {
    "zlib": lambda: import_module("zlib").compress(b"text" * 1000),
    "expat": lambda: import_module("pyexpat").ParserCreate().Parse("<a>text</a>", True),
    "lzma": lambda: import_module("_lzma").LZMACompressor(preset=0).compress(b"text" * 1000),
}
grown = {}
for name, use in uses.items():
    before = sizes()
    use()
    grown[name] = [after - earlier for after, earlier in zip(sizes(), before)]
print(json.dumps(grown))
"""


def growth(prefix: list[Word]) -> dict[str, list[float]]:
    words = [*map(str, prefix), sys.executable, "-S", "-c", PROGRAM]
    runs = [json.loads(subprocess.run(words, capture_output=True, check=True).stdout) for _ in range(15)]
    return {name: [statistics.median(each[name][place] for each in runs) for place in range(3)] for name in runs[0]}


def study() -> Table:
    table = Table(["library", "RSS", "PSS", "of that, no file's"])
    if why_not_sealed():
        print(f"Not measured. {why_not_sealed()}")
        return table
    plain = growth([])
    for name, sizes in growth(protected("sealed")).items():
        table.add(name, *(f"{(own - usual) / 1024:.2f} MiB" for own, usual in zip(sizes, plain[name], strict=True)))
    return table
