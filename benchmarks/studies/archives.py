"""minizip at each size of input and of SAFE. All modes write the same archive in alternating turns."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.build import BUILD
from rig.dialogue import Dialogue
from rig.server import family_of

from .results import BACKENDS, Ratio, Table, in_turns

HERE = BUILD / "benchmarks/studies"
# The name, what one turn does, and the number of turns.
INPUTS = [
    ("32 kB", "file 32000 100", 21),
    ("1 MB", "file 1000000 3", 21),
    ("100 MB", "add 4000000", 25),
    ("1 GB", "add 4000000", 250),
]


def user_and_kernel_seconds(program: Dialogue) -> list[float]:
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family_of(program.pid)]
    return [sum(int(each[index]) for each in fields) / os.sysconf("SC_CLK_TCK") for index in (11, 12)]


def study() -> Table:
    table = Table(
        ["input", "mode", "SAFE", "wall time", "wall, s", "user, s", "kernel, s"], "wall time over plain minizip's"
    )
    with ExitStack() as stack:
        programs = {"plain,": stack.enter_context(Dialogue(["env", "COMPART_BACKEND=none", HERE / "plain_zipper", 0]))}
        for backend in BACKENDS:
            for size in (1, 2, 64, 1_024) if backend == "mprotect" else (1, 1_024):
                words = ["env", f"COMPART_BACKEND={backend}", str(HERE / "zipper"), str(size << 20)]
                programs[f"{backend},{size:,} MiB"] = stack.enter_context(Dialogue(words))
        for name, turn, turns in INPUTS:
            is_one_archive = turn.startswith("add")
            before = {mode: user_and_kernel_seconds(each) for mode, each in programs.items()}
            for each in programs.values():
                each("open" if is_one_archive else "file 1 1")
            answers = in_turns({mode: partial(each, turn) for mode, each in programs.items()}, turns)
            times = {mode: list(map(float, own)) for mode, own in answers.items()}
            for mode, each in programs.items():
                if is_one_archive:
                    each("close")
                used = [now - then for now, then in zip(user_and_kernel_seconds(each), before[mode], strict=True)]
                ratio = Ratio(times[mode], times["plain,"]) if mode != "plain," else ""
                table.add(
                    name, *mode.split(",", 1), ratio, *(f"{seconds:.2f}" for seconds in (sum(times[mode]), *used))
                )
    return table
