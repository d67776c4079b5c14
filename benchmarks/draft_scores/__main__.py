"""Drafts the headers of the shipped wrappers, and scores each function against its shipped description."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from rig.build import BUILD, jpeg_soname

from .comparison import Shape, compare
from .compiled import ROOT, descriptions_in, output_of

COLUMNS = ("functions", "right", "open", "wrong", "right but lacking")

# For each wrapper, the sonames with their headers and the flags that show all that it describes.
WRAPPERS = {
    "zlib": {"libz.so.1": "zlib.h"},
    "zstd": {"libzstd.so.1": "zstd.h zstd_errors.h zdict.h -- -DZSTD_STATIC_LINKING_ONLY -DZDICT_STATIC_LINKING_ONLY"},
    "minizip": {"libminizip.so.1": "minizip/unzip.h minizip/zip.h"},
    "png": {"libpng16.so.16": "png.h"},
    "expat": {"libexpat.so.1": "expat.h -- -DXML_DTD"},
    "stb_image": {"libstb.so.0": "stb/stb_image.h"},
    "jpeg": {jpeg_soname(): "jpeglib.h"},
    "webp": {"libwebp.so.7": "webp/decode.h webp/encode.h"},
    "lzma": {"liblzma.so.5": "lzma.h"},
    "brotli": {"libbrotlidec.so.1": "brotli/decode.h", "libbrotlienc.so.1": "brotli/encode.h"},
}


def draft(soname: str, words: str, folder: Path) -> Path:
    drafter = next(BUILD.glob("libexec/compart/*/compart-wrap"))
    output_of(drafter, "--library", soname, "-o", folder / f"{soname}.hpp", *words.split())
    return folder / f"{soname}.hpp"


def score(wrapper: Path, folder: Path, is_verbose: bool) -> Counter[str]:
    libraries = WRAPPERS[wrapper.stem]
    drafted: dict[str, Shape] = {}
    for soname, words in libraries.items():
        drafted |= descriptions_in(draft(soname, words, folder), [soname], folder)
    counts: Counter[str] = Counter()
    for name, shipped in sorted(descriptions_in(wrapper, list(libraries), folder).items()):
        found = compare(drafted[name], shipped) if name in drafted else None
        verdict = "open" if found is None else "wrong" if found.wrong else "right"
        counts.update(["functions", verdict])
        if found and found.lacking and not found.wrong:
            verdict = "right but lacking"
            counts[verdict] += 1
        if is_verbose and verdict != "right":
            print(f"  {name}: {verdict}", *((found.wrong or found.lacking)[:1] if found else ()), sep="; ")
    return counts


def row(name: str, counts: Counter[str]) -> str:
    shares = (f"{counts[each]} ({counts[each] / counts['functions']:.1%})" for each in COLUMNS[1:])
    return f"| {name} | {counts['functions']} | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m draft_scores", description=__doc__)
    parser.add_argument("wrappers", nargs="*", metavar="WRAPPER", help="by default, all that are shipped")
    parser.add_argument("--verbose", action="store_true", help="name each function that is not right, and say why")
    options = parser.parse_args()
    shipped = {name: path for name in WRAPPERS if (path := ROOT / f"wrappers/compart/{name}.hpp").exists()}
    if unknown := set(options.wrappers) - set(shipped):
        parser.error(f"no such wrapper: {', '.join(unknown)}. Choose from {', '.join(shipped)}")
    print(f"| wrapper | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    total: Counter[str] = Counter()
    for name in options.wrappers or shipped:
        with tempfile.TemporaryDirectory(prefix="compart-") as folder:
            counts = score(shipped[name], Path(folder), options.verbose)
        print(row(name, counts), flush=True)
        total += counts
    print(row("all", total))


main()
