"""Small projects of the kinds that people have."""

import os
import shutil
from pathlib import Path

from rig.build import BUILD
from support.driving import Case, run

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
INCLUDES = (f"-I{ROOT}/include", f"-I{ROOT}/wrappers")
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")


class Project(Case):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "prefix"

    def install(self):
        """The headers and the files for CMake and pkg-config."""
        self.passed("cmake", "--install", BUILD, "--prefix", self.prefix, "--component", "Unspecified")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def configure(self, lines, *options, languages="C"):
        """Returns how CMake ended, with each run of blanks in its output as one."""
        self.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.16)\nproject(theirs {languages})\n{lines}")
        shutil.rmtree(self.folder / "build", ignore_errors=True)
        if not self.prefix.exists():
            self.install()
        places = ("-S", self.folder, "-B", self.folder / "build", f"-Dcompart_ROOT={self.prefix}")
        ended = run("cmake", "-G", "Ninja", *places, *options)
        ended.stderr = " ".join((ended.stdout + ended.stderr).split())
        return ended

    def build(self, lines, *options, **more):
        ended = self.configure(lines, *options, **more)
        self.assertEqual(ended.returncode, 0, ended.stderr)
        ended = run("cmake", "--build", self.folder / "build")
        self.assertEqual(ended.returncode, 0, ended.stdout)
        return self.folder / "build"

    def assert_stops(self, reason, lines, *options):
        ended = self.configure(lines, *options)
        self.assertNotEqual(ended.returncode, 0)
        self.assertIn(reason, ended.stderr)

    def under(self, backend, *words, **options):
        return run(
            "env", f"COMPART_BACKEND={backend}", f"COMPART_HELPER_DIR={BUILD}/libexec/compart", *words, **options
        )

    def assert_keeps_key(self, program, word, function):
        """For keyed.c."""
        control = self.under("none", program, word)
        self.assertEqual((control.returncode, control.stdout), (0, "none\nthe library read the key\n"), control.stderr)
        ended = self.under("mprotect", program, word)
        self.assertEqual((ended.returncode, ended.stdout), (-6, "mprotect\n"), ended.stderr)
        self.assertIn(f"compart: violation in {function}: read of SAFE", ended.stderr)
