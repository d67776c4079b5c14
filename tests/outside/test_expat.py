"""expat's own tests, linked with the system's library, pass under compart run wherever they pass plain."""

import re
import sys
from collections import Counter
from pathlib import Path

from outside.suite import Suite
from support.driving import run


class Expat(Suite):
    def passing(self, *command):
        # Line by line, so that a crash shows how far it came.
        ended = run("stdbuf", "--output=L", *command, "--verbose", cwd=self.folder, errors="replace")
        self.assertRegex(ended.stdout[-300:], r"Checks: \d+, Failed: \d+\n\Z", ended.stderr)
        return Counter(re.findall(r"^PASS: (\w+)$", ended.stdout, re.MULTILINE)), ended.stderr

    def test_runtests(self):
        source = self.source("expat") / "expat"
        files = [*(source / "tests").glob("*.c"), Path(__file__).with_name("expat_internals.c")]
        program = self.compile("runtests", f"-I{source / 'lib'}", *files, "-lexpat")
        plain, _ = self.passing(program)
        self.assertGreater(plain.total(), 300)
        print(f"{plain.total()} pass plain", file=sys.stderr)

        def compare(gate):
            gated, errors = self.passing(*gate, program)
            self.assertEqual(list(plain - gated), [], errors)
            self.assertGreater(self.take_calls("expat"), plain.total())

        self.on_each_backend(compare)
