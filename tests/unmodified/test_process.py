"""A correct program finds its process as it would be without compart."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from rig.build import BUILD, protected
from rig.server import state_of, wait_until
from support.driving import BACKEND, IS_ISOLATED, Case, run
from unmodified.test_uses import Uses  # noqa: F401 (it runs with this module)

SIGNALLED, LIMITED = (BUILD / "tests/unmodified" / name for name in ("signalled", "limited"))


class AsPlain(Case):
    def check(self, expected, *command, status=0, around=(), options=(), says=r"\A\Z"):
        with self.subTest(command=command, around=around):
            plain = run(*around, *command, cwd=self.folder, timeout=300)
            self.assertEqual((plain.stdout, plain.returncode), (expected, status), plain.stderr)
            gated = run(*around, *protected(BACKEND, *options), *command, cwd=self.folder, timeout=300)
            self.assertEqual((gated.stdout, gated.returncode), (expected, status), gated.stderr)
            self.assertRegex(gated.stderr, says)


class Signals(AsPlain):
    def test_handlers(self):
        self.check("4 3", SIGNALLED, "vfork_child_changes_handlers")
        self.check("4", SIGNALLED, "older_ways_to_set_handlers")
        self.check("1 1", SIGNALLED, "alternate_stack_is_the_programs")
        self.check("3", SIGNALLED, "handlers_have_the_threads_stack")
        self.check("0", SIGNALLED, "calls_from_handler")
        self.check("50000", BUILD / "tests/unmodified/in_malloc")
        self.check("0", SIGNALLED, "queued_values_keep_their_order")

    def test_signals_in_a_librarys_system_call(self):
        self.check("-1 1", SIGNALLED, "read_is_interrupted")
        self.check("x", SIGNALLED, "read_is_restarted")
        self.check("x", SIGNALLED, "read_is_left_by_a_jump")
        self.check("-1 1 1", SIGNALLED, "write_to_closed_pipe", status=-signal.SIGPIPE)

    def test_signals_to_every_process(self):
        self.check("012345678", SIGNALLED, "whole_unit_is_signalled")

    def test_time_while_stopped_does_not_count_against_the_limit(self):
        if BACKEND != "process":
            self.skipTest("only a helper has a time limit")
        words = ["env", "COMPART_TIME_LIMIT=1500", *protected(BACKEND), SIGNALLED, "reads_input"]
        for is_stopped, expected in ((True, (b"x", 0)), (False, (b"", -signal.SIGABRT))):
            pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
            with subprocess.Popen([str(each) for each in words], cwd=self.folder, **pipes) as program:
                program.stdout.readline()
                wait_until(lambda: state_of(program.pid) == "S")
                if is_stopped:
                    program.send_signal(signal.SIGSTOP)
                    time.sleep(2.5)  # longer than the limit
                    program.send_signal(signal.SIGCONT)
                    wait_until(lambda: state_of(program.pid) in "SZ")
                else:
                    program.wait(60)
                self.assertEqual((program.communicate(b"x")[0], program.returncode), expected)


class Limits(AsPlain):
    def test_address_space(self):
        self.check("1 1 1", LIMITED, "address_space")
        self.check("1 1 1", LIMITED, "address_space_after_a_call")
        self.check("1 1 1", LIMITED, "works", around=["prlimit", f"--as={500_000 << 10}"])

    def test_an_output_that_a_limit_leaves_no_room_to_copy_is_no_violation(self):
        if BACKEND != "process":
            self.skipTest("only a helper needs the copy")
        self.check("1", LIMITED, "large_output", around=["prlimit", f"--as={1_000_000 << 10}"])
        ended = run("prlimit", f"--as={300_000 << 10}", *protected(BACKEND), LIMITED, "large_output", cwd=self.folder)
        self.assertRegex(ended.stderr, r"\Acompart: uncompress cannot be made in a helper process: .*RLIMIT_AS")

    def test_a_program_with_no_wrapped_library_has_little_more_address_space(self):
        def peak_kibibytes(*around):
            return int(re.search(r"VmPeak:\s*(\d+)", self.passed(*around, "cat", "/proc/self/status").stdout)[1])

        self.assertLessEqual(peak_kibibytes(*protected(BACKEND)) - peak_kibibytes(), 16 << 10)

    def test_a_program_that_makes_no_call_has_no_descriptor_of_ours(self):
        self.check("['0', '1', '2', '3']\n", sys.executable, "-c", "import os; print(os.listdir('/proc/self/fd'))")

    def test_file_size(self):
        says = "RLIMIT_FSIZE is too low for a file in memory" if BACKEND == "process" else r"\A\Z"
        self.check("1 1 1", LIMITED, "file_size", says=says)
        self.check("1 1 1", LIMITED, "file_size_after_a_call", says=says)
        self.check("1 1 1", LIMITED, "works", around=["prlimit", "--fsize=0", f"--as={500_000 << 10}"], says=says)
        self.check("signal -1 1 1000", LIMITED, "file_outgrows_limit")

    def test_cpu_time(self):
        says = "does not count for the program's CPU timers or RLIMIT_CPU" if BACKEND == "process" else r"\A\Z"
        self.check("1 1 1", LIMITED, "works", around=["prlimit", "--cpu=1000"], says=says)

    def test_unusual_layouts(self):
        if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
            self.skipTest("the stack has a hard limit")
        self.check("1 1 1", LIMITED, "works", around=["prlimit", "--stack=unlimited"])
        self.check("1 1 1", LIMITED, "works", around=["setarch", "--addr-compat-layout"])

    def test_locked_memory(self):
        # The program becomes a user who may have no way into the build.
        self.folder.chmod(0o755)
        helpers = shutil.copytree(BUILD / "libexec/compart", self.folder / "helpers")
        around = ["env", f"COMPART_HELPER_DIR={helpers}"]
        says = r"\A(compart: RLIMIT_MEMLOCK has no room[^\n]*\n)*\Z"
        self.check("0 1", LIMITED, "future_memory_is_locked", around=around, says=says)
        if not IS_ISOLATED:
            return self.check("0 1", LIMITED, "all_memory_is_locked", around=around, says="little room.*RLIMIT_MEMLOCK")
        # The plug-in and its C++ library alone take most of the 8 MiB, and the kernel counts them.
        ended = self.passed(*around, *protected(BACKEND), LIMITED, "all_memory_is_locked")
        self.assertRegex(ended.stdout + ended.stderr, r"\A(0|-1) 1compart: mlockall.*RLIMIT_MEMLOCK.*Raise")

    def test_a_sandbox_that_denies_all_files(self):
        if self.passed(LIMITED, "sandboxed").stdout == "":
            self.skipTest("this kernel has no Landlock")
        self.check("1 1", LIMITED, "sandboxed", options=["--stats", self.folder / "stats"])
        self.assertGreater(self.counts("zlib")[0]["calls"], 0)

    def test_new_root(self):
        if os.geteuid() != 0:
            self.skipTest("it needs root")
        self.check("1 0 0", LIMITED, "new_root")
        if BACKEND != "process":
            return self.check("1", LIMITED, "child_in_new_root")
        ended = run(*protected(BACKEND), LIMITED, "child_in_new_root", cwd=self.folder)
        self.assertRegex(ended.stderr, "has changed its root.*Put compart's helpers")

    def test_new_pid_namespace(self):
        if os.geteuid() != 0:
            self.skipTest("it needs root")
        self.check("1", LIMITED, "new_pid_namespace")

    def test_the_control_servers_thread_is_not_in_the_way(self):
        control = {"options": ["--control"]}
        self.check("1", LIMITED, "main_thread_ends_first", **control)
        if os.geteuid() != 0 or run("unshare", "--user", "true").returncode != 0:
            self.skipTest("the rest needs root, and user namespaces")
        self.check("0\n", "unshare", "--map-root-user", "id", "-u", **control)
        self.check("", "nsenter", f"--target={os.getpid()}", "--mount", "true", **control)
        # The new user may have no way into the build.
        as_other = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "--reset-env"]
        self.check("54321\n", *as_other, "id", "-u", **control, says=r"\A(compart: a child[^\n]*\n)?\Z")

    def test_the_c_library_as_a_program(self):
        libc = re.search(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text())[0]
        self.check(self.passed(libc).stdout, libc)
