"""A library with no wrapper cannot read SAFE, however it is reached, and the report says what to do."""

import json
import signal

from rig.build import BUILD, protected
from support.driving import BACKEND, Case, run

BUILT = BUILD / "tests/named"
# What the library returns, and which function it is.
LOADED = {
    "handle": (42, "pry"),
    "ifunc_by_handle": (42, "pry_indirect"),
    "dlvsym": (1042, "pry_versioned"),
    "plugin": (42, "pry"),
    "deepbind": (42, "pry"),
    "constructor": (42, "pry"),
}
IMPORTED = {
    **LOADED,
    "import": (42, "pry"),
    "pointer": (42, "pry"),
    "ifunc": (42, "pry_indirect"),
    "old_version": (1042, "pry_versioned"),
    "new_version": (2042, "pry_versioned"),
    "default": (42, "pry"),
    "next": (42, "pry"),
    "thread": (42, "pry_in_thread"),
}


class ByOption(Case):
    program, ways = "pried", IMPORTED

    def prefix(self, backend):
        return protected(backend, "--gate", "libprying.so.1", "--stats", self.folder / "stats")

    def pried(self, way, *variables, backend=BACKEND):
        return run(
            "env", f"LD_LIBRARY_PATH={BUILT}", *variables, *self.prefix(backend), BUILT / self.program, way, BUILT
        )

    def stopped(self, way, *variables, answer=42):
        self.assertEqual(self.pried(way, backend="none").stdout, f"{answer}\n")
        ended = self.pried(way, *variables)
        self.assertNotEqual(ended.returncode, 0)
        self.assertEqual(ended.stdout, "")
        return ended.stderr

    def test_each_way_is_stopped_and_named(self):
        for way, (answer, function) in self.ways.items():
            with self.subTest(way):
                self.assertIn(f"violation in prying:{function}: read of SAFE", self.stopped(way, answer=answer))

    def test_log_mode_reports_and_lets_the_same_function_answer(self):
        for way, (answer, function) in self.ways.items():
            with self.subTest(way):
                ended = self.pried(way, "COMPART_PRYING_ON_VIOLATION=log")
                self.assertEqual((ended.returncode, ended.stdout), (0, f"{answer}\n"), ended.stderr)
                self.assertIn(f"violation in prying:{function}: read of SAFE", ended.stderr)

    def test_a_copy_in_another_namespace_stops_the_program(self):
        self.assertIn("libprying.so.1 was loaded by dlmopen", self.stopped("dlmopen"))

    def test_a_wheels_copy_is_stopped(self):
        self.assertIn("prying-0123abcd", self.stopped("wheel"))

    def test_a_wheels_copy_has_the_librarys_settings(self):
        self.assertEqual(self.pried("wheel", "COMPART_PRYING_BACKEND=none").stdout, "42\n")

    def test_a_list_falls_back_to_a_back_end_that_needs_no_descriptions(self):
        self.assertIn("read of SAFE", self.pried("handle", backend=f"process,{BACKEND}").stderr)
        ended = self.pried("handle", backend="process")
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertIn("description", ended.stderr)


class LinkedUnderRun(Case):
    def test_a_list_falls_back_although_the_preload_library_starts_first(self):
        ended = run(*protected(f"process,{BACKEND}"), BUILT / "pried_and_gating", "import", BUILT)
        self.assertIn("violation in prying:pry: read of SAFE", ended.stderr)


class LeavingCallbacks(Case):
    program, prefix, pried, stopped = "pried", ByOption.prefix, ByOption.pried, ByOption.stopped

    def test_a_jump_ends_a_safe_access(self):
        self.assertIn("violation in prying:pry_after_error: read of SAFE", self.stopped("jump_from_access"))
        ended = self.pried("jump_from_access_in_thread")
        self.assertEqual((ended.stdout, ended.stderr), ("42\n", ""))

    def test_calls_that_were_left_unseen_do_not_pile_up(self):
        ended = self.pried("unseen_jumps")
        self.assertEqual((ended.stdout, ended.stderr), ("30000\n", ""))

    def test_callbacks_may_recurse_deeply(self):
        self.assertEqual(self.pried("recursion").stdout, "2000\n")


class WithoutPie(ByOption):
    program = "pried_without_pie"


class LoadedLater(ByOption):
    program, ways = "pried_later", LOADED


class ByMacro(ByOption):
    program = "pried_and_gating"

    def prefix(self, backend):
        return ["env", f"COMPART_BACKEND={backend}"]


class Reports(Case):
    program, prefix, pried, stopped = ByOption.program, ByOption.prefix, ByOption.pried, ByOption.stopped

    def test_a_stray_read_gets_no_advice(self):
        report = self.stopped("import")
        self.assertNotIn("COMPART_WRAP", report)
        self.assertRegex(report, r"(?s)libprying.*main")

    def test_an_argument_in_safe_is_pointed_out(self):
        self.assertRegex(self.stopped("argument"), "argument 2 seems to point into that block.*Pass it SHARED memory")

    def test_a_callback_needs_safe_access(self):
        self.assertEqual(self.pried("callback_with_access").stdout, "42\n")
        for way in ("callback", "after_access"):
            self.assertRegex(self.stopped(way), "came from a callback in .*pried.*compart::safe_access")
        self.assertIn("violation in prying:pry: read of SAFE", self.stopped("call_in_access"))

    def test_a_call_from_a_safe_stack_is_refused(self):
        self.assertRegex(self.stopped("safe_stack"), "prying:pry has no description.*stack, which is SAFE")

    def test_fail_mode_says_why_the_process_ends(self):
        ended = self.pried("import", "COMPART_ON_VIOLATION=fail")
        self.assertEqual(ended.returncode, -signal.SIGABRT)
        self.assertIn("no description says how this function fails", ended.stderr)

    def test_statistics_count_calls_and_violations(self):
        self.pried("call_in_access", "COMPART_ON_VIOLATION=log")
        (line,) = (self.folder / "stats").read_text().splitlines()
        counted = {"name": "prying", "backend": BACKEND, "calls": 2, "violations": 1, "bytes_copied": 0}
        self.assertEqual(json.loads(line)["libraries"], [counted])

    def test_exemptions_leave_safe_open(self):
        self.assertEqual(self.pried("import", "COMPART_ALLOW_UNGATED=pry").stdout, "42\n")
        self.assertEqual(self.pried("plugin", "COMPART_ALLOW_UNGATED=libprying_plugin.so").stdout, "42\n")
        self.stopped("import", "COMPART_ALLOW_UNGATED=pry_with,libprying_plugin.so")
