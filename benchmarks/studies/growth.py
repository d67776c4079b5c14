"""Time and memory, and the cost of a call, at ten times the usual size."""

import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rig.build import BUILD, COMPART, Word
from rig.debian_builds import call

from .results import BACKENDS, Ratio, Table, in_turns

JOBS = [
    ("stream length", "stream", 20_000_000),
    ("live handles", "handles", 1_000),
    ("SAFE blocks", "blocks", 100_000),
    ("threads", "threads", 50),
    ("stacked patches", "patches", 10),
]
SURROUNDINGS = [("handles", 1_000), ("gated libraries", 3), ("threads", 4), ("other patches", 10), ("its patches", 10)]


def measure(backend: str, job: str, size: int, prefix: Sequence[Word] = ()) -> list[float]:
    words = [*prefix, BUILD / "benchmarks/studies/scaling", job, size, BUILD / "benchmarks/pass_through.so"]
    command = ["env", f"COMPART_BACKEND={backend}", "COMPART_ON_VIOLATION=fail", *map(str, words)]
    return [float(each) for each in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


def study() -> Table:
    table = Table(["job", "usual size", "mode", "time at 10 times the size", "memory"])
    for name, job, size in JOBS:
        for backend in BACKENDS:
            found = in_turns(
                {"usual": partial(measure, backend, job, size), "large": partial(measure, backend, job, 10 * size)}, 5
            )
            ratios = [
                Ratio(*([max(each[index], 1e-9) for each in found[which]] for which in ("large", "usual")))
                for index in (0, 1)
            ]
            table.add(name, f"{size:,}", backend, ratios[0], f"{ratios[1].median:.1f}")
    return table


def gating(folder: Path, count: int) -> list[Word]:
    """What goes before a command, to give it so many libraries that are gated by name."""
    libraries = [folder / f"libextra{number}.so" for number in range(count)]
    (folder / "extra.c").write_text("int EXTRA(void) { return 0; }\n")
    for each in libraries:
        flags = ("-shared", "-fPIC", f"-DEXTRA={each.stem}", f"-Wl,-soname,{each.name}")
        call("cc", *flags, folder / "extra.c", "-o", each)
    gates = [word for each in libraries for word in ("--gate", str(each))]
    return [f"LD_PRELOAD={':'.join(map(str, libraries))}", COMPART, "run", *gates, "--"]


def call_cost() -> Table:
    table = Table(["beside", "usual count", "mode", "a call at 10 times the count", "ns a call at the usual count"])
    with tempfile.TemporaryDirectory() as folder:
        for things, usual in SURROUNDINGS:
            counts = (usual, 10 * usual)
            prefixes = {each: gating(Path(folder), each) if "gated" in things else [] for each in counts}
            for backend in BACKENDS:
                # The second is for the libraries that have no descriptions.
                setting = f"{backend},{BACKENDS[0]}" if backend in ("sealed", "process") else backend
                runs = {
                    str(each): partial(measure, setting, f"beside {things}", each, prefixes[each]) for each in counts
                }
                few, many = ([each[0] for each in own] for own in in_turns(runs, 9).values())
                table.add(things, f"{usual:,}", backend, Ratio(many, few), f"{statistics.median(few) * 1e9:,.0f}")
    return table
