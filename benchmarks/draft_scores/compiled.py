"""Reads the descriptions that a wrapper compiles to."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

from .comparison import Shape

ROOT = Path(__file__).parents[2]


def output_of(*words: str | Path) -> str:
    variables = {**os.environ, "COMPART_BACKEND": "none"}
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, env=variables).stdout


def descriptions_in(wrapper: Path, sonames: list[str], folder: Path) -> dict[str, Shape]:
    """Of the functions that the installed libraries export. A wrapper may include that of zlib."""
    program = folder / "descriptions"
    compiler = (os.environ.get("CXX", "c++"), "-std=c++20", f"-I{ROOT}/include", f"-I{ROOT}/wrappers")
    libraries = ("-Wl,--no-as-needed", *(f"-l:{each}" for each in sonames), "-lz", "-lfmt", "-lgcc_s", "-lunwind")
    output_of(*compiler, "-include", wrapper, Path(__file__).with_name("descriptions.cpp"), *libraries, "-o", program)
    loaded = {each: ctypes.CDLL(each) for each in sonames}
    return {
        each["name"]: each["signature"]
        for each in map(json.loads, output_of(program).splitlines())
        if each["soname"] in loaded and hasattr(loaded[each["soname"]], each["name"])
    }
