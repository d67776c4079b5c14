"""stb_image in two variants, profiled on one half of some real images and measured on the other."""

import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from rig.build import BUILD
from rig.example import build_image_variants, images_in

from .results import Ratio, Table, in_turns

ROUNDS, BATCHES = 9, 6


def decode(images: list[Path], *folders: Path) -> float:
    """The time of the slowest, where each folder has a program of its own and all run at once."""
    program = [str(each) for each in (BUILD / "examples/decode", *images)]
    commands = [["env", f"COMPART_STB_IMAGE_HARDEN={each}", *program] for each in folders]
    running = [subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for each in commands]
    return max(float(each.communicate()[0].split()[-2]) for each in running)


def time_all(images: list[Path], cases: dict[str, list[Path]]) -> dict[str, list[float]]:
    """Each time is a sum over batches, so that the turns are short."""
    batches = [
        in_turns({name: partial(decode, images[first::BATCHES], *own) for name, own in cases.items()}, ROUNDS)
        for first in range(BATCHES)
    ]
    return {name: [sum(each[name][turn] for each in batches) for turn in range(ROUNDS)] for name in cases}


def add_rows(table: Table, name: str, times: dict[str, list[float]]) -> None:
    def share(own: list[float], floor: str) -> Ratio:
        lows = times[floor]
        return Ratio(*([each - low for each, low in zip(top, lows, strict=True)] for top in (own, times["full"])))

    slower = max(times["a"], times["b"], key=statistics.median)
    table.add(name, "its runtime alone", Ratio(times["unchecked"], times["plain"]), "", "", "")
    table.add(name, "all checks", Ratio(times["full"], times["plain"]), "", "", "")
    shares = share(slower, "unchecked"), share(slower, "plain")
    table.add(name, "the slower of two", Ratio(slower, times["plain"]), *shares, "")
    for case, label in (("apart", "both at once, apart"), ("pair", "both in lockstep")):
        if len(os.sched_getaffinity(0)) < 2:
            table.add(name, label, "not measured, with one core", "", "", "")
        else:
            table.add(name, label, Ratio(times[case], times["plain"]), "", "", Ratio(times[case], slower))


def study() -> Table:
    columns = ["sanitizer", "case", "time", "share of the checks", "share of the whole overhead", "over the slower"]
    table = Table(columns, "time over the plain build's")
    source = Path(os.environ["COMPART_IMAGES"])
    images = images_in(source, "png") + images_in(source, "jpg")[::2]
    for name, method, sanitizer in (("ASan", "checks", "address"), ("UBSan", "sanitizers", "undefined")):
        with tempfile.TemporaryDirectory() as scratch:
            pair, kept = Path(scratch, "pair"), Path(scratch, "kept")
            build_image_variants(pair, images[::2], "--by", method, "--runs", 1, "--keep", kept)
            cases = {each: [kept / each] for each in ("plain", "unchecked", "full")}
            cases |= {each: [kept / f"{sanitizer}-{each}"] for each in "ab"}
            cases |= {"apart": cases["a"] + cases["b"], "pair": [pair]}
            add_rows(table, name, time_all(images[1::2], cases))
    return table
