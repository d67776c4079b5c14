"""compart ps, and reaching what it shows."""

import json
import os
import signal
import subprocess

from rig.build import COMPART, compart, protected, status
from rig.server import children_of, state_of, wait_until
from support.driving import BACKEND, run

from .common import GOOD, HERE, Operating


class Ps(Operating):
    def test_workers_are_under_their_parent(self):
        for variables in ([], [f"COMPART_CONTROL_SOCKET={self.folder}/a socket"]):
            program = self.start(*variables)
            workers = [int(program("fork")), int(program("fork"))]
            program(">attack")
            compart("apply", program.pid, GOOD)
            shown = self.listed(program.pid)
            self.assertEqual([each["pid"] for each in shown["workers"]], workers)
            self.assertEqual((shown["violations"], shown["total_violations"]), (0, 1))
            self.assertRegex(
                compart("ps"), rf"\n{program.pid} +1 +zlib [\d.]+ \(mprotect\) +good +\S+/service\n  {workers[0]} "
            )
        self.assertEqual(shown["workers"][0]["state"], "through its parent")

    def test_a_process_can_be_found_as_soon_as_it_runs(self):
        # With one core and this policy, a new thread runs only when its maker waits.
        first_in_first_out = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), "chrt", "--fifo", "1"]
        if (tried := run(*first_in_first_out, "true")).returncode != 0:
            self.skipTest(tried.stderr)
        name_threads = 'for each in /proc/$$/task/*/comm; do read -r name <"$each"; echo "$name"; done'
        ended = self.passed(*first_in_first_out, *protected(BACKEND, "--control"), "sh", "-c", name_threads)
        self.assertEqual(ended.stdout.split(), ["sh", "compart-control"])

    def test_a_command_waits_for_a_process_that_is_starting(self):
        words = ["sh", "-c", 'sleep 0.2 && exec "$@"', "-", *protected(BACKEND, "--control"), HERE / "service"]
        with subprocess.Popen(list(map(str, words)), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as starting:
            self.assertIn("applied", compart("apply", starting.pid, GOOD))

    def test_one_that_is_stopped_or_busy_is_marked(self):
        stopped, busy, parent = self.start(), self.start(), self.start()
        worker = int(parent("fork"))
        parent(">good")
        for pid in (stopped.pid, worker):
            os.kill(pid, signal.SIGSTOP)
            self.addCleanup(os.kill, pid, signal.SIGCONT)
            wait_until(lambda pid=pid: state_of(pid) == "T")
        os.mkfifo(self.folder / "pipe")
        (self.folder / "waits.py").write_text(f"open('{self.folder}/pipe').read()\n")
        command = self.enterContext(
            subprocess.Popen([COMPART, "apply", str(busy.pid), self.folder / "waits.py"], stderr=subprocess.DEVNULL)
        )
        with (self.folder / "pipe").open("w"):
            shown = {each["pid"]: each for each in json.loads(compart("ps", "--json"))["processes"]}
        self.assertEqual([shown[each.pid]["state"] for each in (stopped, busy)], ["stopped", "slow"])
        self.assertEqual((shown[parent.pid]["workers"][0]["state"], command.wait()), ("stopped", 1))

    def test_it_sees_into_namespaces(self):
        for more, variables in (
            ([], []),
            (["--user", "--map-root-user"], []),
            (["--mount"], ["COMPART_CONTROL_SOCKET=/mnt/control"]),
        ):
            with self.subTest(more):
                inside = ["unshare", *more, "--pid", "--net", "--fork", "--kill-child"]
                if "--mount" in more:
                    inside += ["sh", "-c", 'mount -t tmpfs none /mnt && exec "$@"', "-"]
                if (tried := run(*inside, "true")).returncode != 0:
                    self.skipTest(tried.stderr)
                program = self.start(*variables, prefix=inside)
                [pid] = children_of(program.process.pid)
                self.assertEqual((program.pid, self.listed(pid)["state"]), (1, "running"))
                self.assertIn("It is process 1 in its own PID namespace", compart("status", pid))
                compart("apply", pid, GOOD)
                self.assertEqual(status(pid)["patches"][0]["name"], "good")

    def test_another_user_sees_none_of_it(self):
        if os.geteuid() != 0:
            self.skipTest("it needs root, to be another user")
        program = self.start()
        inside = ["unshare", "--pid", "--net", "--fork", "--kill-child"]
        if run(*inside, "true").returncode == 0:
            self.start(prefix=inside)
        self.folder.chmod(0o755)
        self.passed("cp", COMPART, self.folder)
        listing = self.passed(
            "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", self.folder / "compart", "ps"
        )
        self.assertEqual((listing.stdout.splitlines()[1:], f"\n{program.pid} " in compart("ps")), ([], True))
