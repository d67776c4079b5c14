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

ROUNDS = 15


def decode(images: list[Path], folder: Path | None) -> float:
    variable = f"COMPART_STB_IMAGE_HARDEN={folder}" if folder else "COMPART_BACKEND=none"
    ended = subprocess.run(["env", variable, BUILD / "examples/decode", *images], capture_output=True, text=True, check=True)
    return float(ended.stdout.splitlines()[-1].split()[0])


def study() -> Table:
    table = Table(["sanitizer", "case", "wall time", "share of the checks", "share of the whole overhead"], "time over the plain build's")
    source = Path(os.environ["COMPART_IMAGES"])
    images = images_in(source, "png") + images_in(source, "jpg")[::2]
    for method, sanitizer in (("checks", "address"), ("sanitizers", "undefined")):
        with tempfile.TemporaryDirectory() as scratch:
            pair, kept = Path(scratch, "pair"), Path(scratch, "kept")
            build_image_variants(pair, images[::2], "--by", method, "--runs", 5, "--keep", kept)
            folders = {name: kept / name for name in ("plain", "unchecked", "full", f"{sanitizer}-a", f"{sanitizer}-b")}
            times = in_turns({name: partial(decode, images[1::2], each) for name, each in {**folders, "pair": pair}.items()}, ROUNDS)
        slower = max(times[f"{sanitizer}-a"], times[f"{sanitizer}-b"], key=statistics.median)

        def share(own: list[float], floor: str, times: dict[str, list[float]] = times) -> Ratio:
            return Ratio(*([each - low for each, low in zip(top, times[floor], strict=True)] for top in (own, times["full"])))

        name = "ASan" if sanitizer == "address" else "UBSan"
        table.add(name, "its runtime alone", Ratio(times["unchecked"], times["plain"]), "", "")
        table.add(name, "all checks", Ratio(times["full"], times["plain"]), "", "")
        table.add(name, "the slower of two", Ratio(slower, times["plain"]), share(slower, "unchecked"), share(slower, "plain"))
        if len(os.sched_getaffinity(0)) < 2:
            table.add(name, "both in lockstep", "not measured, with one core", "", "")
            continue
        table.add(name, "both in lockstep", Ratio(times["pair"], times["plain"]), *(share(times["pair"], each) for each in ("unchecked", "plain")))
        table.add(name, "lockstep over the slower", str(Ratio(times["pair"], slower)), "", "")
    return table
