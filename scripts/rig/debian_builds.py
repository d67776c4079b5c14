"""Debian's source packages, built with Debian's flags."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from .build import BUILD, Word

SOURCES = BUILD.parent / "sources"
JOBS = f"-j{os.cpu_count()}"


def call(*words: Word, folder: Path | None = None, variables: dict[str, str] | None = None) -> str:
    """Returns what it printed. Raises RuntimeError with that if it fails."""
    environment = {**os.environ, **(variables or {})}
    ended = subprocess.run(
        [*map(str, words)], cwd=folder, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if ended.returncode != 0:
        raise RuntimeError(f"{words[0]} failed: {ended.stdout[-2_000:]}{ended.stderr[-2_000:]}")
    return ended.stdout


def fresh_copy(package: str, folder: Path) -> None:
    """Of the package's source, with none of debian/patches applied."""
    call(Path(__file__).parents[2] / "tests/outside/fetch", SOURCES, package)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(SOURCES / package, folder, symlinks=True)


def series_of(folder: Path) -> list[Path]:
    lines = (folder / "debian/patches/series").read_text().splitlines()
    return [folder / "debian/patches" / each.split()[0] for each in lines if each.strip() and each[0] != "#"]


def build_flags(folder: Path, more_c_flags: str = "") -> dict[str, str]:
    maintainers = {"DEB_BUILD_MAINT_OPTIONS": "hardening=+all", "DEB_CFLAGS_MAINT_APPEND": more_c_flags}
    return {
        name: call("dpkg-buildflags", "--get", name, folder=folder, variables=maintainers).strip()
        for name in ("CFLAGS", "CPPFLAGS", "LDFLAGS")
    }


@dataclass(frozen=True)
class Fix:
    name: str
    before: Path
    after: Path


def libxml2_fixes() -> tuple[Path, list[Fix]]:
    """The source with all of its patches, and the library round each one that changes it. They are built once."""
    folder = SOURCES / "libxml2-builds"
    source, done = folder / "source", folder / "done"
    if not done.exists():
        fresh_copy("libxml2", source)
        call("autoreconf", "--force", "--install", folder=source)
        options = ("--with-history", "--with-icu", "--without-python", "--disable-static", "--disable-maintainer-mode")
        call("./configure", *options, folder=source, variables=build_flags(source, "-Wall -O3"))
        for number, patch in enumerate([None, *series_of(source)]):
            if patch is not None:
                call("patch", "--strip=1", "--input", patch, folder=source)
            call("make", JOBS, "libxml2.la", folder=source)
            shutil.copy(source / ".libs/libxml2.so", folder / f"{number}.so")
        done.touch()
    patches = series_of(source)
    builds = [folder / f"{number}.so" for number in range(len(patches) + 1)]
    names = [str(each.relative_to(source / "debian/patches").with_suffix("")) for each in patches]
    fixes = [Fix(name, *pair) for name, pair in zip(names, pairwise(builds), strict=True)]
    return source, [each for each in fixes if each.before.read_bytes() != each.after.read_bytes()]
