"""For the tests that drive other programs."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from rig.build import COMPART
from rig.dialogue import Dialogue

BACKEND = os.environ.get("COMPART_TEST_BACKEND", "mprotect")
IS_ISOLATED = BACKEND in ("sealed", "process")


def run(*words, **options):
    options = {"capture_output": True, "text": True, "timeout": 900, **options}
    return subprocess.run([str(each) for each in words], check=False, **options)


def without_notice_on_openssl(said):
    """From 3.2 on it imports two functions of zstd that have no description, and an isolated zstd says so."""
    notice = r"compart: zstd runs in [^\n]*libcrypto\S* imports (ZSTD_create.Stream_advanced[,.] ?){2}\n"
    return re.sub(notice, "", said) if isinstance(said, str) else re.sub(notice.encode(), b"", said)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="compart-")))

    def passed(self, *words, **options):
        ended = run(*words, **options)
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return ended

    def refused(self, reason, *words):
        ended = run(COMPART, *words)
        self.assertEqual((ended.returncode, ended.stdout), (1, ""), ended.stderr)
        self.assertRegex(ended.stderr, r"\Acompart: [^\n]*\n\Z")
        self.assertIn(reason, ended.stderr)

    def counts(self, library):
        """What each process wrote to the file `stats`."""
        lines = (self.folder / "stats").read_text().splitlines()
        return [each for line in lines for each in json.loads(line)["libraries"] if each["name"] == library]

    def converse(self, *words):
        return self.enterContext(Dialogue(words))
