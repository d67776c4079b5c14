"""A library that is gated by name returns what it returns plain, whatever the signature."""

import signal

from rig.build import BUILD, protected
from support.driving import BACKEND, Case, run

BUILT = BUILD / "tests/named"


class WithGcc(Case):
    compiler = "gcc"

    def setUp(self):
        super().setUp()
        self.program = BUILT / self.compiler / "user"
        if not self.program.exists():
            self.skipTest(f"{self.compiler} was not installed when the tests were built")

    def gated(self, case, backend=BACKEND):
        prefix = protected(backend, "--gate", "libawkward.so.1", "--stats", self.folder / "stats")
        return [*prefix, self.program, case, BUILT / "libobserver.so"]

    def same_as_plain(self, case, *before):
        ended = run(*before, *self.gated(case))
        self.assertEqual(
            (ended.returncode, ended.stdout, ended.stderr), (0, self.passed(self.program, case).stdout, "")
        )
        self.assertGreater(self.counts("awkward")[-1]["calls"], 0)

    def test_results_are_the_same(self):
        for case in ("signatures", "threads", "fork", "signals", "faults", "fibers", "names", "exit"):
            with self.subTest(case):
                self.same_as_plain(case)

    def test_the_observer_notices_when_nothing_is_locked(self):
        ended = run(*self.gated("signatures", "none"))
        self.assertEqual((ended.returncode, ended.stdout), (3, "expected: SAFE is locked for the next call\n"))

    def test_no_memory_has_to_become_executable(self):
        self.same_as_plain("signatures", BUILT / "without_writable_code")

    def test_a_library_that_saves_its_own_return_address_is_named_as_the_cause(self):
        self.assertEqual(self.passed(self.program, "own_jump").stdout, "returned twice")
        ended = run(*self.gated("own_jump"))
        self.assertEqual(ended.returncode, -signal.SIGABRT)
        self.assertIn("gated by name returned twice", ended.stderr)

    def test_a_debuggers_backtrace_crosses_the_stub(self):
        shown = run("gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "--args", *self.gated("backtrace")).stdout
        if "ptrace" in shown or "#0" not in shown:
            self.skipTest("gdb cannot trace a process here")
        self.assertRegex(shown, r"(?s)awkward::calls.*compart_named_.*outermost_caller.* main ")


class WithClang(WithGcc):
    compiler = "clang"
