"""The wrappers describe what the newest zlib, zstd, expat and libpng on conda-forge export."""

import os
import re
import sys
from pathlib import Path

from outside.suite import Suite
from rig.build import BUILD

ROOT = Path(__file__).parents[2]
NEWEST = Path(os.environ.get("COMPART_NEWEST", "build/newest")).resolve()
LIBRARIES = {"zlib": "z", "zstd": "zstd", "expat": "expat", "png": "png16"}
HEADERS = f"-I{NEWEST / 'include'}"


class Newest(Suite):
    backends = ("none", *Suite.backends)

    def setUp(self):
        super().setUp()
        if not (NEWEST / "lib").is_dir():
            self.skipTest(f"{NEWEST} is missing; tests/outside/run gets it with micromamba")

    def functions(self, *file):
        listing = self.passed("nm", "--defined-only", "--extern-only", *file).stdout
        return set(re.findall(r"^\w+ [TWi] (\w+)", listing, re.M)) - {"_init", "_fini"}

    def exports(self, library):
        names = self.functions("--dynamic", NEWEST / f"lib/lib{LIBRARIES[library]}.so")
        if library != "zstd":
            return names
        # This build also exports hundreds of internal functions, which no header declares.
        source = "".join(f"#include <{each}.h>\n" for each in ("zstd", "zstd_errors", "zdict"))
        whole = ["-DZSTD_STATIC_LINKING_ONLY", "-DZDICT_STATIC_LINKING_ONLY"]
        declared = re.findall(r"\w+", self.passed("cc", "-E", "-P", HEADERS, *whole, "-", input=source).stdout)
        undescribed = (ROOT / "tests/wrappers/zstd_undescribed.txt").read_text().splitlines()
        return names.intersection(declared).difference(undescribed)

    def check_gates(self, gates):
        for library in LIBRARIES:
            with self.subTest(library):
                exports = self.exports(library)
                self.assertGreater(len(exports), 70)
                self.assertEqual(sorted(exports - gates), [])

    def test_the_preload_library_has_each_although_it_was_built_with_older_headers(self):
        built = max(BUILD.glob("libexec/compart/*/compart-preload.so"), key=os.path.getmtime)
        self.check_gates(self.functions("--dynamic", built))

    def test_the_wrappers_have_each_when_compiled_with_the_newest_headers(self):
        source = "".join(f"#include <compart/{each}.hpp>\n" for each in LIBRARIES)
        options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", HEADERS, f"-I{ROOT}/include", f"-I{ROOT}/wrappers"]
        self.passed("c++", *options, "-c", "-o", self.folder / "gates.o", "-xc++", "-", input=source)
        preloaded = ["-DCOMPART_DETAIL_PRELOAD", "-include", "compart/run/preload.hpp"]
        self.passed("c++", *options, *preloaded, "-fsyntax-only", "-xc++", "-", input=source)
        self.check_gates(self.functions(self.folder / "gates.o"))

    def test_the_new_functions_do_what_they_do_plain(self):
        linked = [f"-L{NEWEST}/lib", f"-Wl,-rpath,{NEWEST}/lib", *(f"-l{each}" for each in LIBRARIES.values())]
        program = self.compile("calls", HEADERS, Path(__file__).with_name("newest_calls.c"), *linked)
        plain = self.passed(program)
        print(plain.stdout.splitlines()[0], file=sys.stderr)

        def compare(gate):
            gated = self.passed(*gate, program)
            self.assertEqual((gated.stdout, gated.stderr), (plain.stdout, plain.stderr))
            calls = {library: self.counts(library)[-1]["calls"] for library in LIBRARIES}
            self.assertNotIn(0, calls.values(), calls)

        self.on_each_backend(compare)
