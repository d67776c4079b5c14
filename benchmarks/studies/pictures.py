"""What the gate costs the decoding of a JPEG or WebP picture of 4 megapixels."""

import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image  # type: ignore[import-untyped]
from rig.build import BUILD, protected

from .results import BACKENDS, Ratio, Table, in_turns

SIZE = (2_368, 1_760)


def mosaic() -> Image.Image:
    """Of the largest JPEG files in Debian's POV-Ray packages, at their own scale."""
    files = sorted(Path(os.environ["COMPART_IMAGES"]).rglob("*.jpg"), key=lambda each: (-each.stat().st_size, each))
    whole, tile = Image.new("RGB", SIZE), (SIZE[0] // 8, SIZE[1] // 8)
    for index, file in enumerate(files[:64]):
        whole.paste(Image.open(file).convert("RGB").crop((0, 0, *tile)), (index % 8 * tile[0], index // 8 * tile[1]))
    return whole


def seconds(prefix: list[str], kind: str, file: Path) -> float:
    return float(subprocess.check_output([*prefix, str(BUILD / "benchmarks/decode_picture"), kind, str(file)]))


def study() -> Table:
    table = Table(["format", "back end", "over plain", "plain, ms"])
    picture = mosaic()
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("jpeg", "webp"):
            file = Path(folder, "picture")
            picture.save(file, kind, quality=90)
            prefixes = {"plain": [], **{each: [str(word) for word in protected(each)] for each in BACKENDS}}
            plain, *gated = in_turns(
                {mode: partial(seconds, prefix, kind, file) for mode, prefix in prefixes.items()}, 21
            ).values()
            for backend, times in zip(BACKENDS, gated, strict=True):
                table.add(kind, backend, Ratio(times, plain), f"{statistics.median(plain) * 1e3:.1f}")
    return table
