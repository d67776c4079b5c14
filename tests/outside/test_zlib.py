"""zlib's example programs, linked with the system's library, do under compart run what they do plain.

Two are left out: enough.c calls nothing in zlib, and infcover.c needs functions that the shared library hides.
"""

from pathlib import Path

from outside.suite import Suite
from outside.transcripts import transcript


class Zlib(Suite):
    def check(self, file, good, bad=(), options=()):
        source = self.source("zlib") / file
        program, steps = self.compile(source.stem, source, *options, "-lz"), [*good, *bad]
        plain = transcript(program, steps)
        for step, (status, errors, _) in zip(steps, plain, strict=True):
            self.assertTrue(status == 0 if step in good else status > 0 or errors, (step, errors))

        def passed_gate(step, ended):
            self.assertGreaterEqual(ended.returncode, 0, ended.stderr)
            self.assertGreater(self.take_calls("zlib"), 0, step)

        def compare(gate):
            for step, expected, got in zip(steps, plain, transcript(program, steps, gate, passed_gate), strict=True):
                self.assertEqual(got, expected, step)

        self.on_each_backend(compare)

    def test_example(self):
        self.check("test/example.c", ["", "named.gz"])

    def test_minigzip(self):
        good = ["<text", "-d <output", "-c -h text", "-c -r -1 text", "-f -9 text", "-d text.gz", "-d members.gz"]
        self.check("test/minigzip.c", good, ["-d <corrupt.gz", "-d truncated.gz"])

    def test_fitblk(self):
        self.check("examples/fitblk.c", ["4000 <text", "100000 <text", "100000 <lines"])

    def test_gun(self):
        self.check("examples/gun.c", ["<members.gz", "-t packed.gz", "packed.gz"], ["<truncated.gz", "corrupt.gz"])

    def test_gzappend(self):
        self.check("examples/gzappend.c", ["packed.gz lines text", "-1 packed.gz <lines"], ["truncated.gz lines"])

    def test_gzjoin(self):
        self.check("examples/gzjoin.c", ["packed.gz members.gz packed.gz"], ["packed.gz truncated.gz"])

    def test_gzlog(self):
        self.check("examples/gzlog.c", ["log <lines"] * 2, options=[Path(__file__).with_name("log_lines.c")])

    def test_gznorm(self):
        self.check("examples/gznorm.c", ["<members.gz", "<output"], ["<truncated.gz", "<corrupt.gz"])

    def test_zpipe(self):
        self.check("examples/zpipe.c", ["<text", "-d <output"], ["-d <text"])

    def test_zran(self):
        self.check("examples/zran.c", ["packed.gz", "members.gz 3145000"], ["truncated.gz"], options=["-DTEST"])
