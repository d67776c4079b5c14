"""What gating libxml2 by name costs Debian's xmllint, from its start to its exit."""

import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from rig.build import COMPART
from rig.server import installed
from rig.web import sample_text

from .results import BACKENDS, Ratio, Table, in_turns

RUN = [str(COMPART), "run"]
PREFIXES = {"plain": [], "compart run": [*RUN, "--"], "--gate": [*RUN, "--gate", "libxml2.so.2", "--"]}


def document(size: int) -> str:
    words = sample_text(1 << 20).decode().split()
    items = [
        f'<item id="{n}"><name>{words[n]}</name><text>{" ".join(words[n : n + 9])}</text></item>\n'
        for n in range(10_000)
    ]
    body = "".join(items) * (size // 1_000_000 + 1)
    return f"<all>{body[: body.index(chr(10), size)]}</all>"


def seconds(words: list[str], backend: str) -> float:
    variables = {**os.environ, "COMPART_BACKEND": backend}
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(words[0], words, variables), 0)
    if status != 0:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start


def study() -> Table:
    table = Table(["input", "back end", "over plain", "over compart run", "plain, ms", "--gate adds, ms"])
    with tempfile.TemporaryDirectory() as folder:
        for name, size, turns in (("100 bytes", 0, 401), ("10 MB", 10_000_000, 101)):
            file = Path(folder, "input.xml")
            file.write_text(document(size))
            command = [str(installed("xmllint")), "--noout", str(file)]
            for backend in (each for each in BACKENDS if each not in ("sealed", "process")):
                runs = {mode: partial(seconds, [*prefix, *command], backend) for mode, prefix in PREFIXES.items()}
                plain, ungated, gated = in_turns(runs, turns).values()
                added = statistics.median(a - b for a, b in zip(gated, ungated, strict=True))
                times = (f"{each * 1e3:.2f}" for each in (statistics.median(plain), added))
                table.add(name, backend, Ratio(gated, plain), Ratio(gated, ungated), *times)
    return table
