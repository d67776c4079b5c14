"""Rare but legal uses of the wrapped libraries give under compart run what they give plain."""

import tempfile

from rig.build import BUILD, protected
from support.driving import BACKEND, Case, run

# Fail mode says so when it has to pass a buffer as it is, which changes no result.
NOTICES = r"\A(compart: [^\n]* with no guard page after it[^\n]*\n)*\Z"


class Uses(Case):
    def outcome(self, *command):
        ended = run(*command, cwd=tempfile.mkdtemp(dir=self.folder), errors="backslashreplace", timeout=300)
        return ended.returncode, ended.stderr, ended.stdout

    def compare(self, name, *libraries):
        program, stats = BUILD / "tests/unmodified" / name, self.folder / "stats"
        cases = self.passed(program).stdout.split()
        self.assertTrue(cases)
        for case in cases:
            status, errors, output = self.outcome(program, case)
            # In fail mode every output is copied, even for a library in this process.
            for action in ("abort", "fail"):
                with self.subTest(case, on_violation=action):
                    self.assertEqual((status, errors), (0, ""), "the plain run")
                    self.assertTrue(output)
                    gate = ["env", f"COMPART_ON_VIOLATION={action}", *protected(BACKEND, "--stats", stats)]
                    stats.unlink(missing_ok=True)
                    gated_status, gated_errors, gated_output = self.outcome(*gate, program, case)
                    self.assertEqual(gated_status, 0, gated_errors)
                    self.assertEqual(gated_output, output, gated_errors)
                    self.assertRegex(gated_errors, NOTICES)
                    self.assertGreater(sum(each["calls"] for library in libraries for each in self.counts(library)), 0)

    def test_expat(self):
        self.compare("uses_expat", "expat")

    def test_minizip(self):
        self.compare("uses_minizip", "minizip")

    def test_png(self):
        self.compare("uses_png", "png")

    def test_stb_image(self):
        self.compare("uses_stb_image", "stb_image")

    def test_zlib(self):
        self.compare("uses_zlib", "zlib")

    def test_fibers(self):
        self.compare("fibers", "expat", "png")
