"""docs/runbook.md, as it is written, on three services that have zlib 1.2.11 and are under load."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from rig.build import BUILD, COMPART, OLD_ZLIB, compart, protected, status, system_zlib
from rig.example import PACKED_TEXT, TEXT, ExampleServer
from rig.server import children_of, wait_until
from rig.web import Nginx
from support.driving import Case, run

from .common import BAD, GOOD

RUNBOOK = Path(__file__).parents[2] / "docs/runbook.md"
CONTAINER = [
    "unshare",
    "--pid",
    "--net",
    "--fork",
    "--kill-child",
    "--mount-proc",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
OLD = ["env", f"LD_LIBRARY_PATH={OLD_ZLIB.parent}", "COMPART_ON_VIOLATION=fail"]


class Runbook(Case):
    def test_as_written(self):
        if not OLD_ZLIB.exists():
            self.skipTest(f"there is no {OLD_ZLIB}")
        if os.getpid() == 1:
            return self.follow_it()
        if (tried := run(*CONTAINER, "true")).returncode != 0:
            self.skipTest(tried.stderr)
        # It repairs every process that it can see, so it must not see those of other tests.
        return self.passed(*CONTAINER, sys.executable, "-B", "-m", "unittest", self.id())

    def start_services(self, stack):
        """Returns the canary's PID, and for each service a request that says whether its answer was right."""
        canary, nginx = stack.enter_context(ExampleServer()), stack.enter_context(Nginx())
        canary.start(OLD)
        nginx.start([*OLD, *protected("mprotect", "--control")])
        words = [*CONTAINER, *OLD, BUILD / "examples/server", canary.folder / "key", "8080"]
        contained = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
        stack.callback(contained.kill)
        contained.stdout.readline()
        curl = [
            "nsenter",
            "--net",
            f"--target={children_of(contained.pid)[0]}",
            "curl",
            "-s",
            "--noproxy",
            "*",
            "--data-binary",
            "@-",
        ]
        page = (nginx.folder / "www/8.txt").read_bytes()
        return canary.pid, {
            "canary": lambda: canary.ask("/inflate", PACKED_TEXT)[2] == TEXT,
            "nginx": lambda: gzip.decompress(nginx.ask("/8.txt")[2]) == page,
            "contained": lambda: run(*curl, "http://127.0.0.1:8080/inflate", input=PACKED_TEXT, text=False).stdout
            == TEXT,
        }

    def follow_it(self):
        for name, file in (("first-try.so", BAD), ("fix.so", GOOD), ("libz.so.1", system_zlib())):
            shutil.copy(file, self.folder / name)
        script = "".join(re.findall(r"^```sh\n(.*?)^```", RUNBOOK.read_text(), re.M | re.S))
        answers, is_done = Counter(), threading.Event()

        def keep_asking(name, ask):
            while not is_done.wait(0.01):
                try:
                    answers[name, ask()] += 1
                except OSError:
                    answers[name, False] += 1

        with ExitStack() as stack:
            canary, requests = self.start_services(stack)
            for each in requests.items():
                thread = threading.Thread(target=keep_asking, args=each)
                thread.start()
                stack.callback(thread.join)
            stack.callback(is_done.set)
            wait_until(lambda: len(answers) == 3)
            variables = {**os.environ, "PATH": f"{COMPART.parent}:{os.environ['PATH']}", "TRIAL": "1"}
            ended = self.passed("bash", "-euo", "pipefail", "-c", script, cwd=self.folder, env=variables)
            to_bad_patch = status(canary)["totals"]["violations"]
            self.assertEqual(len(re.findall(r"zlib 1\.2\.13", compart("ps"))), 5)

        self.assertEqual(ended.stdout.count('"fix" would replace'), 3)
        self.assertIn('"first-try" was reverted', ended.stderr)
        self.assertEqual(ended.stdout.count('"fix" is kept'), 3)
        calls = [int(each) for each in re.findall(r"^\d+: (\d+) calls", ended.stdout, re.M)]
        self.assertEqual(
            [before < after for before, after in zip(calls[:3], calls[3:], strict=True)], [True] * 3, calls
        )
        self.assertTrue("\nnone is left\n" in ended.stdout, ended.stdout)
        self.assertEqual(ended.stdout.count('"fix" reverted'), 3)
        self.assertGreater(to_bad_patch, 0)
        self.assertEqual(
            {name: count for (name, is_right), count in answers.items() if not is_right}, {"canary": to_bad_patch}
        )
