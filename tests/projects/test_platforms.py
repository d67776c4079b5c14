"""What happens where compart cannot protect: one error, or with COMPART_PASS_THROUGH the plain program."""

import zlib

from rig.build import BUILD
from support.driving import run

from .common import CC, CXX, HERE, INCLUDES, ROOT, STRICT, Project

PLAIN = "-DCOMPART_PASS_THROUGH"


def errors_in(source, *options):
    said = run(CXX, "-fsyntax-only", *INCLUDES, *options, "-", input=source).stderr
    return [each for each in said.splitlines() if "error:" in each]


class Platforms(Project):
    def assert_one_error(self, way_out, source, *options):
        with self.subTest(options=options, source=source[:40]):
            [error] = errors_in(source, *options)
            self.assertIn(way_out, error)

    def test_an_older_standard_gets_one_error(self):
        self.assert_one_error("-std=c++20", (HERE / "portable.cpp").read_text(), "-xc++", "-std=c++17")
        vector = "#include <compart/zlib.hpp>\ncompart::safe_vector<char> key(compressBound(1));"
        self.assert_one_error("compart_protect", vector, "-xc++", "-std=c++11")
        self.assert_one_error("compart_protect", "#include <compart/png.hpp>\nz_stream stream;", "-xc")

    def test_so_does_each_header_alone_on_another_platform(self):
        for header in (*ROOT.glob("include/compart/*.h*"), *ROOT.glob("wrappers/compart/*.hpp")):
            self.assert_one_error("COMPART_PASS_THROUGH", f'#include "{header}"', "-xc++", "-std=c++20", "-U__linux__")

    def test_and_cmake(self):
        cross = ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64")
        self.assert_stops("Configure with -DCOMPART_PASS_THROUGH=ON", "find_package(compart REQUIRED)", *cross)

    def test_the_same_source_builds_with_and_without(self):
        for standard in ("-std=c++17", "-std=c++20"):
            app = self.folder / "app"
            self.passed(CXX, standard, PLAIN, *STRICT, *INCLUDES, HERE / "portable.cpp", "-lz", "-o", app)
            ended = self.passed(app)
            self.assertEqual(ended.stdout.splitlines()[0], f"none 43 {zlib.crc32(b'one')} 0 0")
            self.assertIn("compart::replace needs a build without COMPART_PASS_THROUGH", ended.stdout)
            self.assertIn("takes no repairs", ended.stderr)
        ended = self.under("process", app)
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertIn("built with COMPART_PASS_THROUGH and has none", ended.stderr)
        self.passed(CXX, "-std=c++20", f"{PLAIN}=0", "-fsyntax-only", *INCLUDES, HERE / "portable.cpp")

    def test_compart_protect_passes_through_with_none_of_comparts_dependencies(self):
        lines = f'find_package(compart REQUIRED)\nadd_executable(app "{HERE}/keyed.c")\n'
        options = (f"{PLAIN}=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", f"-DCMAKE_C_FLAGS=-std=c99 {' '.join(STRICT)}")
        app = self.build(f"{lines}compart_protect(app LIBRARIES zlib GATE libxml2.so.2)", *options) / "app"
        self.assertEqual(self.passed(app, "zlib").stdout, "none\nthe library read the key\n")
        self.assertNotIn("libunwind", self.passed("ldd", app).stdout)

    def test_a_program_that_mixes_the_two_stops(self):
        self.passed(CC, PLAIN, *INCLUDES, "-c", HERE / "keyed.c", "-o", self.folder / "plain.o")
        real = self.write("real.cpp", "#include <compart/compart.hpp>")
        words = ("-std=c++20", *INCLUDES, real, self.folder / "plain.o", "-lz", "-lfmt", "-lgcc_s", "-lunwind")
        self.passed(CXX, *words, "-o", self.folder / "app")
        ended = run(self.folder / "app", "no")
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertIn("Build all alike", ended.stderr)

    def test_a_shadow_stack_stops_the_program_with_the_way_out(self):
        # Few machines can turn one on, so the debugger gives the instruction's answer.
        steps = ("break compart::detail::arch::shadow_stack_pointer", "run", "finish", "set $rax = 4096", "continue")
        words = [word for step in steps for word in ("-ex", step)]
        ended = run("gdb", "--batch", "--nx", *words, BUILD / "examples/stray_read")
        self.assertIn("GLIBC_TUNABLES=glibc.cpu.x86_shstk=off", ended.stderr)
        self.assertIn("exited with code 01", ended.stdout)
