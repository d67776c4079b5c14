import re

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
