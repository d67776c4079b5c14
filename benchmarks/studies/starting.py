"""What compart run adds to the start and end of a process that uses no wrapped library."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from rig.build import BUILD, COMPART
from rig.debian_builds import call

from .by_name import seconds
from .results import BACKENDS, Ratio, Table, in_turns

CHILDREN = 50
SCRIPT = f"for each in {' '.join(map(str, range(CHILDREN)))}; do /bin/true; done"


def seconds_for_child(prefix: list[str], backend: str) -> float:
    whole, start = (seconds([*prefix, "/bin/sh", "-c", each], backend) for each in (SCRIPT, ":"))
    return (whole - start) / CHILDREN


def empty_preload(folder: Path) -> list[str]:
    """It needs the libraries that ours does, and so shows what the loader and the kernel take for those."""
    needs = call("objdump", "--private-headers", *BUILD.glob("libexec/compart/layout-*/compart-preload.so"))
    libraries = [f"-l:{each.split()[1]}" for each in needs.splitlines() if "NEEDED" in each]
    call("cc", "-shared", "-xc", "/dev/null", "-Wl,--no-as-needed", *libraries, "-o", folder / "empty.so")
    return ["/usr/bin/env", f"LD_PRELOAD={folder}/empty.so"]


def study() -> Table:
    table = Table(["case", "over plain", "adds, ms"])
    with tempfile.TemporaryDirectory() as folder:
        run = [str(COMPART), "run", "--"]
        runs = {"plain": partial(seconds_for_child, [], "")}
        runs["an empty preload library"] = partial(seconds_for_child, empty_preload(Path(folder)), "")
        runs |= {f"each child, {each}": partial(seconds_for_child, run, each) for each in BACKENDS}
        runs["the first process"] = partial(seconds, [*run, "/bin/true"], "")
        times = in_turns(runs, 31)
    plain = times.pop("plain")
    for name, own in times.items():
        added = statistics.median(a - b for a, b in zip(own, plain, strict=True))
        table.add(name, Ratio(own, plain), f"{added * 1e3:.2f}")
    return table
