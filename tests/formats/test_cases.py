"""Legal uses of the image and compression libraries, and corrupt input, give under compart run what they give plain."""

import re
import shutil

from rig.build import BUILD, compart, jpeg_soname, protected, status
from support.driving import BACKEND, Case, run

BUILT = BUILD / "tests/formats"
# Fail mode says so when it has to pass a buffer as it is, which changes no result.
NOTICES = r"\A(compart: [^\n]* with no guard page after it[^\n]*\n)*\Z"


class Comparing(Case):
    options = ()

    def compare(self, name, *libraries):
        plain, stats = BUILT / f"uses_{name}", self.folder / "stats"
        cases = self.passed(plain).stdout.split()
        self.assertTrue(cases)
        # A helper gets copies of all memory alike.
        places = [plain] if BACKEND in ("none", "sealed", "process") else [plain, BUILT / f"uses_{name}_in_safe"]
        for case in cases:
            expected = self.passed(plain, case).stdout
            self.assertTrue(expected)
            for program, action in ((each, action) for each in places for action in ("abort", "fail")):
                with self.subTest(case, program=program.name, on_violation=action):
                    stats.unlink(missing_ok=True)
                    gate = protected(BACKEND, "--stats", stats, *self.options)
                    ended = run("env", f"COMPART_ON_VIOLATION={action}", *gate, program, case)
                    self.assertEqual(ended.returncode, 0, ended.stderr)
                    self.assertRegex(ended.stderr, NOTICES)
                    self.assertEqual(ended.stdout, expected)
                    self.assertGreater(sum(each["calls"] for library in libraries for each in self.counts(library)), 0)


class Completeness(Case):
    def test_every_function_that_a_header_declares_is_described(self):
        preload = next(BUILD.glob("libexec/compart/*/compart-preload.so"))
        gates = self.exports(preload)
        for soname, least, *headers in (
            (jpeg_soname(), 50, "stdio.h", "jpeglib.h"),
            ("libwebp.so.7", 70, "webp/decode.h", "webp/encode.h"),
            ("liblzma.so.5", 100, "lzma.h"),
            ("libbrotlidec.so.1", 12, "brotli/decode.h"),
            ("libbrotlienc.so.1", 10, "brotli/encode.h"),
        ):
            text = self.passed(
                "cc", "-E", "-P", "-xc", "-", input="".join(f"#include <{each}>\n" for each in headers)
            ).stdout
            library = self.passed("cc", f"-print-file-name={soname}").stdout.strip()
            declared = self.exports(library) & set(re.findall(r"\w+", text))
            self.assertGreaterEqual(len(declared), least)
            self.assertEqual(declared - gates, set())

    def exports(self, file):
        return set(re.findall(r" [TW] (\w+)", self.passed("nm", "--dynamic", "--defined-only", file).stdout))


class Upgrades(Case):
    def test_an_index_that_is_made_in_a_later_call_stays_with_the_copy_that_made_it(self):
        program = self.converse(*protected(BACKEND, "--control"), BUILT / "late_index")
        newer = self.folder / "newer.so.5"
        shutil.copy(self.passed("cc", "-print-file-name=liblzma.so.5").stdout.strip(), newer)
        compart("upgrade", program.pid, "lzma", newer)
        program("decode")
        compart("revert", program.pid, "newer")
        waits = [each["waiting_for"] for each in status(program.pid)["unloading"]]
        self.assertEqual(waits, ["1 open handle to be closed"])
        self.assertEqual(program("end"), "50")


class Cases(Comparing):
    def test_brotli(self):
        self.compare("brotli", "brotlidec", "brotlienc")

    def test_jpeg(self):
        self.compare("jpeg", "jpeg")

    def test_lzma(self):
        self.compare("lzma", "lzma")

    def test_webp(self):
        self.compare("webp", "webp")
