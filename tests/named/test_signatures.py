"""A library that is gated by name returns what it returns plain, whatever the signature."""

import shutil
import signal
import tempfile
from pathlib import Path
from unittest import SkipTest

from rig.build import BUILD, protected
from support.driving import BACKEND, Case, run

HERE = Path(__file__).parent
BUILT = BUILD / "tests/named"


class WithGcc(Case):
    compiler = "g++"
    binding = ("-Wl,-z,lazy",)

    @classmethod
    def setUpClass(cls):
        if shutil.which(cls.compiler) is None:
            raise SkipTest(f"{cls.compiler} is not installed")
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="compart-")))
        cls.program, library = folder / "user", folder / "libawkward.so.1"
        # With the code in the segment that has the symbols, as older linkers put it.
        start = [cls.compiler, "-std=c++20", "-O2", "-g1", "-D_FORTIFY_SOURCE=2", "-Wl,-z,noseparate-code", *cls.binding]
        for words in (
            ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", HERE / "awkward.cpp", "-o", library],
            [HERE / "awkward_user.cpp", library, f"-Wl,-rpath,{folder}", "-o", cls.program],
        ):
            ended = run(*start, *words)
            assert ended.returncode == 0, ended.stderr

    def gated(self, case, backend=BACKEND):
        prefix = protected(backend, "--gate", "libawkward.so.1", "--stats", self.folder / "stats")
        return [*prefix, self.program, case, BUILT / "libobserver.so"]

    def same_as_plain(self, case, *before):
        ended = run(*before, *self.gated(case))
        self.assertEqual((ended.returncode, ended.stdout, ended.stderr), (0, self.passed(self.program, case).stdout, ""))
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
    compiler = "clang++-16"
    binding = ("-Wl,-z,now,-Bsymbolic-functions", "-fno-plt", "-fno-semantic-interposition")
