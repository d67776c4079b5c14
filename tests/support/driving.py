"""For the tests that drive other programs."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from rig.build import COMPART

BACKEND = os.environ.get("COMPART_TEST_BACKEND", "mprotect")


def run(*words, **options):
    options = {"capture_output": True, "text": True, "timeout": 900, **options}
    return subprocess.run([str(each) for each in words], check=False, **options)


def system_zlib():
    return Path(re.search(r"libz\.so\.1 => (\S+)", run("ldd", "/usr/bin/pigz").stdout)[1])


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


class Dialogue:
    """A program that answers each line with one."""

    def __init__(self, words):
        self.errors = tempfile.TemporaryFile("w+")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.process = subprocess.Popen([str(each) for each in words], text=True, **pipes)
        self.pid = int(self("pid"))

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the program ended with {self.process.wait()}: {self.log}"
        return answer.strip()

    @property
    def log(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        self.errors.close()
