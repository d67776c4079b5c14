"""libpng's own test programs, linked with the system's library, do under compart run what they do plain."""

import hashlib
import re
import shutil
import tempfile
from itertools import zip_longest
from pathlib import Path

from outside.suite import Suite
from support.driving import run


class Png(Suite):
    backends = ("none", *Suite.backends)

    def setUp(self):
        super().setUp()
        self.libpng = self.source("libpng1.6")
        self.pictures = sorted((self.libpng / "contrib/pngsuite").glob("*.png"))

    def build(self, file, *options):
        # Away from the source's own png.h, which is not the installed one.
        copy = shutil.copy(self.libpng / file, self.folder)
        options = ["-O1", "-DPNG_FREESTANDING_TESTS", f"-I{self.libpng / 'contrib/visupng'}", *options]
        return self.compile(Path(file).stem, *options, copy, "-lpng", "-lz", "-lm")

    def transcript(self, *command):
        """The status, then each line of output, then each file that was written."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            ended = run(*command, cwd=name, errors="backslashreplace")
            files = [(each.name, hashlib.sha256(each.read_bytes()).hexdigest()) for each in Path(name).iterdir()]
        # What a helper prints is labelled, and pngtest's allocator hooks print the addresses of their blocks.
        errors = re.sub(r"^compart: png wrote: ", "", ended.stderr, flags=re.M)
        output = re.sub(r"\b0x[0-9a-f]{8,}", "ADDRESS", ended.stdout)
        return [ended.returncode, *errors.splitlines(), "stdout:", *output.splitlines(), *sorted(files)]

    def check(self, program, *steps):
        plain = [self.transcript(program, *step) for step in steps]
        for step, expected in zip(steps, plain, strict=True):
            self.assertEqual(expected[0], 0, (step, expected[:20]))

        def compare(gate):
            for step, expected in zip(steps, plain, strict=True):
                gated = self.transcript(*gate, program, *step)
                # One by one, since unittest takes minutes to show how long lists differ.
                for pair in zip_longest(gated, expected):
                    self.assertEqual(*pair, (step, gated[:5]))
                self.assertGreater(self.take_calls("png"), 0, step)

        self.on_each_backend(compare)

    def check_pngtest(self, *options):
        crashers = self.libpng / "contrib/testpngs/crashers"
        self.check(
            self.build("pngtest.c", *options),
            ["--strict", self.libpng / "pngtest.png"],
            *(["--relaxed", crashers / name] for name in ("badcrc.png", "badadler.png")),
            *(["--xfail", crashers / name] for name in ("bad_iCCP.png", "empty_ancillary_chunks.png")),
            *(["--xfail", each] for each in sorted(crashers.glob("huge_*.png"))),
            ["-m", *self.pictures],
        )

    def test_pngtest(self):
        self.check_pngtest()

    def test_pngtest_with_its_allocator_hooks(self):
        self.check_pngtest("-DPNG_DEBUG=1")

    def test_pngvalid(self):
        scripts = "".join(each.read_text() for each in sorted(self.libpng.glob("tests/pngvalid-*")))
        steps = [each.split() for each in re.findall(r"^exec ./pngvalid (.*)", scripts, re.M)]
        self.assertGreaterEqual(len(steps), 14)
        self.check(self.build("contrib/libtests/pngvalid.c"), *steps)

    def test_pngcp(self):
        picture = self.libpng / "pngtest.png"
        steps = [[picture, "copy.png"], ["--level=9", "--filter=paeth", picture, "copy.png"], [*self.pictures, "."]]
        self.check(self.build("contrib/tools/pngcp.c"), *steps)
