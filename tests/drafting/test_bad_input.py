"""What compart wrap refuses, and what it says then."""

import os

from drafting.common import Drafting, stub_library
from rig.build import COMPART
from support.driving import run


class BadInput(Drafting):
    def setUp(self):
        super().setUp()
        self.header, self.output = self.folder / "small.h", self.folder / "small.hpp"
        self.header.write_text("int parse(int);\n")
        self.library = stub_library(self.folder / "libsmall.so.1", ["parse"])

    def attempt(self, *words, **options):
        return run(COMPART, "wrap", self.header, "--library", self.library, "-o", self.output, *words, **options)

    def assert_refused(self, *reasons, words=()):
        before = {each: each.read_bytes() for each in self.folder.rglob("*") if each.is_file()}
        ended = self.attempt(*words)
        self.assertEqual((ended.returncode, ended.stdout), (1, ""), ended.stderr)
        self.assertRegex(ended.stderr, r"\Acompart: (.*\n){1,5}\Z")
        for each in reasons:
            self.assertIn(each, ended.stderr)
        self.assertEqual({each: each.read_bytes() for each in self.folder.rglob("*") if each.is_file()}, before)

    def assert_drafted(self, *words):
        ended = self.attempt(*words)
        self.assertEqual(ended.returncode, 0, ended.stderr)
        self.assertIn("COMPART_WRAP(small, parse, ", self.output.read_text())

    def test_a_missing_include_names_the_folder(self):
        self.header = self.folder / "include/small/small.h"
        self.header.parent.mkdir(parents=True)
        self.header.write_text("#include <small/types.h>\nint parse(number);\n")
        self.assert_refused("small.h:1:10: fatal error: 'small/types.h' file not found", "-IFOLDER")
        self.header.with_name("types.h").write_text("typedef int number;\n")
        self.assert_refused(f"Add -- -I{self.folder}/include\n")
        self.assert_drafted("--", f"-I{self.folder}/include")
        self.assertIn("#include <small/small.h>", self.output.read_text())

    def test_an_unknown_macro_names_the_definition(self):
        self.header.write_text("SMALL_API int parse(int);\n")
        self.assert_refused("small.h:1:1: error: unknown type name 'SMALL_API'", "-DSMALL_API=")
        self.assert_drafted("--", "-DSMALL_API=")

    def test_an_unknown_type_asks_for_its_header(self):
        self.header.write_text("int parse(number n);\n")
        self.assert_refused("unknown type name 'number'", "-include HEADER")
        (self.folder / "types.h").write_text("typedef int number;\n")
        self.assert_drafted("--", "-include", self.folder / "types.h")
        self.assertIn('#include "types.h"', self.output.read_text())

    def test_many_errors_fit_on_a_screen(self):
        self.header.write_text('#error "include all.h"\n' + "int int;\n" * 100)
        self.assert_refused("include all.h", "If it is a part of another header")

    def test_c_that_is_not_cpp(self):
        self.header.write_text("int parse(const char* restrict text);\n")
        self.assert_refused("not also C++", "-Drestrict=__restrict")
        self.assert_drafted("--", "-Drestrict=__restrict")

    def test_a_cpp_header(self):
        for text in ("namespace small { int parse(int); }", "class parser {}; int parse(parser&);"):
            self.header.write_text(text)
            self.assert_refused("small.h is a C++ header", "--gate libsmall.so.1")

    def test_a_header_that_looks_like_c_and_is_built_as_cpp(self):
        stub_library(self.library, ["_Z5parsei"])
        self.assert_refused("small.h is a C++ header")

    def test_a_header_and_a_library_that_share_no_function(self):
        for text in ("int other(int);", "", "static int parse(int a) { return a; }"):
            self.header.write_text(text)
            self.assert_refused("small.h and", "libsmall.so.1 share no function", "does not declare parse")

    def test_a_header_that_is_none(self):
        for header, reason in (
            (self.folder / "absent.h", "not here or on the include path"),
            (self.folder, "not a regular file"),
            (self.library, "not text"),
        ):
            self.header = header
            self.assert_refused("cannot read the header", reason)

    def test_a_library_that_is_none(self):
        for library, reason in (("libabsent.so.1", "no such library"), (self.header, "it is a text file")):
            self.library = library
            self.assert_refused(reason)

    def test_a_flag_that_clang_does_not_take(self):
        self.assert_refused("--absent", words=("--", "--absent"))
        self.assert_refused("-D needs a value", words=("--", "-D"))

    def test_a_file_is_overwritten_only_when_asked(self):
        self.output.write_text("an hour's work")
        self.assert_refused("it is there already", "--force")
        self.assert_drafted("--force")

    def test_force_spares_the_header_and_what_is_no_file(self):
        (self.folder / "link").symlink_to(self.header)
        for output, reason in (
            (self.header, "the draft is made from it"),
            (self.folder / "link", "not a regular file"),
            (self.folder, "not a regular file"),
            (self.folder / "absent/small.hpp", "No such file or directory"),
        ):
            self.output = output
            self.assert_refused("cannot write", reason, words=["--force"])

    def test_wrong_usage(self):
        self.assertEqual(run(COMPART, "wrap", self.header).returncode, 2)
        self.assertEqual(self.attempt("--name", "two words").returncode, 2)
        self.assertIn("--force", self.passed(COMPART, "wrap", "--help").stdout)

    def test_a_build_without_the_drafter_says_what_to_install(self):
        ended = self.attempt(env={**os.environ, "COMPART_HELPER_DIR": str(self.folder)})
        self.assertEqual(ended.returncode, 1)
        self.assertRegex(ended.stderr, "compart wrap is not installed.*libclang")
