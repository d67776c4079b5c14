"""The build that COMPART_BUILD names, and its compart command."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("COMPART_BUILD", "build/tests")).resolve()
COMPART = BUILD / "bin/compart"

OLD_ZLIB = Path(os.environ.get("COMPART_OLD_ZLIB", "")) / "libz.so.1.2.11"

# The oldest that compart supports and this system has.
CLANG = next((each for each in map("clang-{}".format, range(16, 31)) if shutil.which(each)), "clang")
CLANGXX = CLANG.replace("clang", "clang++")

Word = str | int | Path


def compart(*words: Word) -> str:
    """Returns what it printed. Raises RuntimeError with the reason if it refuses."""
    ended = subprocess.run([COMPART, *map(str, words)], capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise RuntimeError(ended.stderr)
    return ended.stdout


def status(pid: int) -> Any:
    return json.loads(compart("status", pid, "--json"))


def protected(backend: str, *options: Word) -> list[Word]:
    """What goes before a command."""
    return ["env", f"COMPART_BACKEND={backend}", COMPART, "run", *options, "--"]


def has_protection_keys() -> bool:
    return "ospke" in Path("/proc/cpuinfo").read_text().split()


@functools.cache
def why_not_sealed() -> str:
    """Empty if that back end works here."""
    words = [*map(str, protected("sealed")), "true"]
    return subprocess.run(words, capture_output=True, text=True, check=False).stderr


def jpeg_soname() -> str:
    """Of the interface that the system's header has."""
    words = ["cc", "-E", "-dM", "-include", "jconfig.h", "-"]
    macros = subprocess.run(words, input="", capture_output=True, text=True, check=True).stdout
    return "libjpeg.so.62" if "JPEG_LIB_VERSION 62" in macros else "libjpeg.so.8"


def system_zlib() -> Path:
    found = subprocess.run(["cc", "-print-file-name=libz.so.1"], capture_output=True, text=True, check=True)
    return Path(found.stdout.strip())
