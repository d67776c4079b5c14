"""Compiles mutants: each by itself for the compiler's verdict, and those that pass into one preload library."""

import os
import re
import subprocess
from pathlib import Path

from checking.mutants.mutations import declarations_in
from rig.build import BUILD

ROOT = Path(__file__).parents[3]
FOLDERS = [f"-I{each}" for each in (ROOT / "include", ROOT / "wrappers", Path(__file__).parent, "/usr/include/minizip")]
FLAGS = ["-std=c++20", "-O0", "-w", "-fPIC", "-fvisibility=hidden", "-DCOMPART_DETAIL_PRELOAD"]
LINKING = ["-shared", "-Wl,-Bsymbolic-functions,-z,now", "-lfmt", "-lgcc_s", "-lunwind"]


def compiler(*words, check=True):
    ended = subprocess.run(["g++", *FLAGS, *map(str, words)], capture_output=True, text=True, check=False)
    if check and ended.returncode != 0:
        raise RuntimeError(ended.stderr)
    return ended


def source_of(mutant, name):
    old = mutant.declaration
    declared = f'extern "C" decltype(::{old.name}) {name};\n' if old.kind == "WRAP" else ""
    original, new = (f"compart_{each}_function.type" if old.kind == "WRAP" else each for each in (old.name, name))
    return f"""{declared}{old.text(name, mutant.place, mutant.description)}
namespace compart::words::library_{old.namespace} {{
static const int {name}_applied = (mutants::overwrite_if_chosen("{name}", {original}, {new}), 0);
}}
"""


class Workshop:
    def __init__(self, folder, libraries):
        self.folder, self.header = folder, folder / "wrappers.hpp"
        self.includes = "".join(f"#include <compart/{each}.hpp>\n" for each in libraries)
        self.header.write_text(f'#include <compart/run/preload.hpp>\n{self.includes}#include "swapping.hpp"\n')
        compiler(*FOLDERS, "-xc++-header", self.header, "-o", f"{self.header}.gch")

    def declarations(self):
        """With the wrappers' own macros expanded, and compart's left as they are."""
        (self.folder / "empty/compart").mkdir(parents=True)
        for name in ("wrap.hpp", "added.hpp", "synced.hpp"):
            (self.folder / "empty/compart" / name).touch()
        source = self.folder / "expanded.cpp"
        source.write_text(self.includes)
        return list(declarations_in(compiler(f"-I{self.folder}/empty", *FOLDERS, "-E", "-P", source).stdout))

    def compile(self, text, *words, check=True):
        source = self.folder / "mutants.cpp"
        source.write_text(text)
        return compiler(*FOLDERS, "-include", self.header, source, *words, check=check)

    def compile_errors(self, mutant):
        """Empty if it compiles. An error that is not compart's own is this script's fault, and raises."""
        errors = self.compile(source_of(mutant, "mutant"), "-fsyntax-only", check=False).stderr
        if errors and not re.search(r"error.*compart: ", errors):
            raise RuntimeError(f"{mutant}:\n{errors}")
        return errors

    def helper_folder_with(self, mutants):
        """Like the build's own, but for its preload library. `mutants` maps names to them."""
        shipped = next(BUILD.glob("libexec/compart/*/compart-preload.so"))
        own = self.folder / "helpers" / shipped.parent.name
        own.mkdir(parents=True)
        for each in shipped.parent.iterdir():
            if each != shipped:
                os.symlink(each, own / each.name)
        exports = self.folder / "exports.map"
        exports.write_text("{ local: _Z*; };\n")
        text = "".join(source_of(each, name) for name, each in mutants.items())
        self.compile(text, *LINKING, f"-Wl,--version-script={exports}", "-o", own / shipped.name)
        return own.parent
