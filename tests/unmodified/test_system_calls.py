import re
import sys

from rig.build import protected
from support.driving import BACKEND, Case, run


class Policy(Case):
    def under(self, names, *options):
        (self.folder / "policy").write_bytes(names.encode())
        return protected(BACKEND, "--system-calls", self.folder / "policy", *options)

    def learn(self, *command):
        return re.findall(
            r"system call (\w+) is not on the list", self.passed(*self.under("", "--log-only"), *command).stderr
        )

    def test_a_logged_run_gives_a_list_that_works(self):
        command = ["sh", "-c", "echo text | pigz | pigz -d"]
        # Threads wait for each other only sometimes.
        names = [*self.learn(*command), "futex", "madvise", "munmap", "sched_yield", "clock_nanosleep"]
        self.assertIn("execve", names)
        ended = self.passed(*self.under("\ufeff# As Windows saves it\r\n" + ",\r\n".join(names)), *command)
        self.assertEqual((ended.stdout, ended.stderr), ("text\n", ""))

    def test_a_program_that_starts_no_other_gets_a_list_that_works_too(self):
        self.assertEqual(self.passed(*self.under(" ".join(self.learn("true"))), "true").stderr, "")

    def test_the_watcher_outlasts_a_signal_to_the_whole_unit(self):
        script = (
            "import os, pathlib\n"
            "for each in pathlib.Path('/proc').glob('[0-9]*'):\n"
            "    try:\n"
            "        is_watcher = (each / 'comm').read_text() == 'compart-policy\\n'\n"
            "        if is_watcher and os.readlink(each / 'fd/2') == os.readlink('/proc/self/fd/2'):\n"
            "            os.kill(int(each.name), 15)\n"
            "            print('sent', os.getpriority(os.PRIO_PROCESS, 0) < 20)\n"
            "    except FileNotFoundError:\n"
            "        pass\n"
        )
        self.assertEqual(self.passed(*self.under("", "--log-only"), sys.executable, "-c", script).stdout, "sent True\n")

    def test_a_call_that_is_not_listed_fails_in_children_too(self):
        made = self.folder / "made"
        command = ["sh", "-c", f"mkdir {made}; true"]
        names = " ".join(set(self.learn(*command)) - {"mkdir"})
        made.rmdir()
        ended = run(*self.under(names), *command)
        self.assertIn("system call mkdir is not on the list, and fails", ended.stderr)
        self.assertFalse(made.exists())
        self.assertIn(
            "mkdir is not on the list, and would fail", run(*self.under(names, "--log-only"), *command).stderr
        )
        self.assertTrue(made.exists())

    def test_a_bad_list_is_refused(self):
        self.under("read\n# An old Mac's line\ropnat\n")
        self.refused('"opnat" is not a system call', "run", "--system-calls", self.folder / "policy", "--", "true")
        self.under("# Nothing yet\n")
        self.refused("lacks execve", "run", "--system-calls", self.folder / "policy", "--", "true")
        self.refused("missing", "run", "--system-calls", self.folder / "missing", "--", "true")
