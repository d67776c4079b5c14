"""Builds a source before and after a fix, and runs the first."""

import os
import re
import shutil
from pathlib import Path

from rig.build import CLANG, CLANGXX, COMPART, protected
from support.driving import BACKEND, Case

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
C_COMPILERS = {"gcc": "gcc", "clang": CLANG}
CXX_COMPILERS = {"gcc": "g++", "clang": CLANGXX}


class DiffCase(Case):
    def build(self, name, sources, *flags, compiler="gcc", is_library=False):
        """A library is NAME/libfixed.so."""
        output = self.folder / name / ("libfixed.so" if is_library else "program")
        output.parent.mkdir(exist_ok=True)
        kind = ["-shared", "-fPIC", "-Wl,-soname,libfixed.so"] if is_library else [output.parent / "driver.o"]
        if not is_library:
            c_flags = (each for each in flags if not str(each).startswith("-std=c++"))
            self.passed(C_COMPILERS[compiler], "-g", "-O2", *c_flags, "-c", HERE / "driver.c", "-o", *kind)
        driver = (CXX_COMPILERS if sources[0].endswith(".cpp") else C_COMPILERS)[compiler]
        self.passed(driver, "-g", "-O2", *flags, *(HERE / each for each in sources), *kind, "-o", output)
        return output

    def shared_sanitizer_runtime(self):
        """The flags for clang."""
        return ["-shared-libsan", f"-Wl,-rpath,{self.passed(CLANG, '--print-runtime-dir').stdout.strip()}"]

    def diff(self, old, new, *options, name="fix"):
        """Returns the patch file, and keeps what the command printed."""
        self.printed = self.passed(COMPART, "diff", old, new, "-o", self.folder / f"{name}.so", *options)
        return self.folder / f"{name}.so"

    def listed(self, heading):
        found = re.search(rf"^{heading}:\n((?:  .*\n)+)", self.printed.stdout, re.M)
        return [each.strip() for each in found[1].splitlines()] if found else []

    def stripped(self, build):
        folder = self.folder / f"stripped-{build.parent.name}"
        folder.mkdir(exist_ok=True)
        self.passed("strip", build, "-o", folder / build.name)
        if build.suffix != ".so":
            return folder / build.name
        self.passed("gcc", HERE / "driver.c", folder / build.name, f"-Wl,-rpath,{folder}", "-o", folder / "program")
        return folder / "program"

    def start(self, build, *options, backend=BACKEND):
        return self.converse(*protected(backend, "--control", *options), self.stripped(build))

    def write_patch(self, name, text, build):
        """Of a written patch, for that build."""
        source = self.folder / f"{name}.cpp"
        source.write_text(f'#include <compart/patch.hpp>\nCOMPART_PATCH_BUILD_ID("{self.build_id(build)}");\n{text}\n')
        flags = "-std=c++20 -shared -fPIC -fvisibility=hidden -DCOMPART_DETAIL_PATCH_FILE".split()
        output = source.with_suffix(".so")
        self.passed(
            os.environ.get("CXX", "c++"), *flags, f"-I{ROOT / 'include'}", source, "-lfmt", "-lunwind", "-o", output
        )
        return output

    def build_id(self, build):
        return re.search(r"Build ID: (\w+)", self.passed("readelf", "--notes", build).stdout)[1]

    def renamed(self, patch, name):
        return Path(shutil.copy(patch, self.folder / f"{name}.so"))
