"""Time and memory at ten times the usual size."""

import subprocess
from functools import partial

from rig.build import BUILD

from .results import BACKENDS, Ratio, Table, in_turns

JOBS = [
    ("stream length", "stream", 20_000_000),
    ("live handles", "handles", 1_000),
    ("SAFE blocks", "blocks", 100_000),
    ("threads", "threads", 50),
    ("stacked patches", "patches", 10),
]


def measure(backend: str, job: str, size: int) -> list[float]:
    words = [BUILD / "benchmarks/studies/scaling", job, size, BUILD / "benchmarks/pass_through.so"]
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
