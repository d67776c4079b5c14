"""Functions are replaced while threads are in them."""

import os
import signal
from pathlib import Path

from rig.build import COMPART, compart, protected, status
from rig.server import wait_until
from support.driving import BACKEND

from .common import DiffCase

SOURCES = ["running.c"]


class Running(DiffCase):
    def setUp(self):
        super().setUp()
        self.old = self.build("old", SOURCES)

    def patch(self, *flags, name="fix", only=()):
        new = self.build("new", SOURCES, *flags)
        return self.diff(self.old, new, *(["--only", *only] if only else []), name=name)

    def test_a_call_that_has_begun_ends_with_the_old_callees(self):
        for only, expected in (((), "3"), (("length",), "3000")):
            with self.subTest(only=only), self.start(self.old) as program:
                program("&slow_metres")
                wait_until(lambda: program("is_waiting") == "1")
                said = compart("apply", program.pid, self.patch("-DFIXED", only=only))
                self.assertEqual("warning: in_metres is running" in said, not only)
                self.assertEqual(program("metres"), expected)
                answers = {program("go_on"), program.process.stdout.readline().strip()}
                self.assertEqual(answers, {"1", expected})

    def test_only_a_thread_that_will_come_back_into_a_jump_holds_it_up(self):
        patch = self.patch("-DFIXED")
        for question, is_in_the_way in (("in_handler", True), ("in_call", False), ("keep_address", False)):
            with self.subTest(question), self.start(self.old) as program:
                program(f"&{question}")
                wait_until(lambda: program("is_waiting") == "1")
                if is_in_the_way:
                    self.refused("did not stop at a safe point", "apply", program.pid, patch)
                else:
                    compart("apply", program.pid, patch)
                self.assertEqual({program("go_on"), program.process.stdout.readline().strip()}, {"1"})

    def test_a_loop_that_never_ends_is_named_and_gets_the_new_callees(self):
        program, patch = self.start(self.old), self.patch("-DFIXED")
        self.assertEqual(compart("apply", program.pid, patch), '"fix" applied\n')
        compart("revert", program.pid, "fix")
        program("&loop")
        wait_until(lambda: program("last_tick") == "1")
        said = compart("apply", program.pid, patch)
        self.assertRegex(said, r"warning: event_loop(\.isra\.0)? is running and may never return")
        wait_until(lambda: program("last_tick") == "2")
        compart("revert", program.pid, "fix")
        wait_until(lambda: program("last_tick") == "1")

    def test_all_go_live_together_and_cycles_leave_nothing_behind(self):
        program, patch = self.start(self.old), self.patch("-DFIXED")
        program("*metres 3 ")
        program("*in_turn 11 21 22 12 ")
        sizes = []
        for _ in range(60):
            compart("apply", program.pid, patch)
            self.assertEqual(program("in_turn"), "22")
            compart("revert", program.pid, "fix")
            sizes.append(Path(f"/proc/{program.pid}/maps").read_text().count("compart-patch-fix"))
        asked, unexpected = map(int, program("counts").split())
        self.assertEqual((asked > 10_000, unexpected, len(set(sizes))), (True, 0, 1))

    def test_no_call_is_lost_from_the_count_of_many_threads(self):
        program = self.start(self.old)
        compart("apply", program.pid, self.patch("-DSECOND_ALONE"))
        # Each stays, so there are more than have a slot of their own.
        for _ in range(600):
            program("&second_and_stay")
        wait_until(lambda: status(program.pid)["patches"][0]["calls"] == 600 * 1000)

    def test_ubsan_checks_only_the_functions_that_are_named(self):
        program = self.start(self.old)
        expected = program("crowded"), program("overflow")
        compart("apply", program.pid, self.patch("-fsanitize=undefined", only=["leaf", "scaled"]))
        self.assertEqual(self.listed("changed functions"), ["leaf", "scaled"])
        self.assertEqual(program("crowded"), expected[0])
        self.assertNotIn("runtime error", program.log)
        # The report changes every register that it may, and the old caller expects many to be kept.
        self.assertEqual(program("overflow"), expected[1])
        self.assertRegex(program.log, r"running\.c:\d+:\d+: runtime error: signed integer overflow")

    def test_the_runtime_of_clangs_ubsan_takes_no_signal(self):
        old = self.build("old", SOURCES, compiler="clang")
        new = self.build("new", SOURCES, "-fsanitize=undefined", *self.shared_sanitizer_runtime(), compiler="clang")
        program = self.start(old)
        patch = self.diff(old, new, "--only", "leaf", "scaled")
        for words in (("apply", patch), ("revert", "fix"), ("apply", patch)):
            compart(words[0], program.pid, words[1])
        program("overflow")
        self.assertIn("signed integer overflow", program.log)
        os.kill(program.pid, signal.SIGSEGV)
        self.assertEqual(program.process.wait(), -signal.SIGSEGV, program.log)

    def test_diffs_stack_unless_they_change_one_function(self):
        program = self.start(self.old)
        first, both = self.patch("-DFIRST", name="first"), self.patch("-DSECOND", name="both")
        compart("apply", program.pid, first)
        compart("apply", program.pid, self.patch("-DSECOND_ALONE", name="second"))
        self.assertEqual((program("first"), program("second")), ("1", "22"))
        compart("revert", program.pid, "second")
        for options in (["--dry-run"], []):
            self.refused('it changes first, and so does "first"', "apply", program.pid, both, *options)
        self.assertIn(
            "would take the place of its namesake",
            compart("apply", program.pid, self.renamed(both, "first"), "--dry-run"),
        )
        self.assertEqual((program("first"), program("second")), ("2", "11"))
        self.assertEqual(compart("apply", program.pid, self.renamed(both, "first")), '"first" updated\n')
        # The variable that the first fix brought has kept its value.
        self.assertEqual((program("first"), program("second")), ("3", "22"))
        compart("revert", program.pid, "first")
        self.assertEqual((program("first"), program("second")), ("0", "11"))

    def test_it_and_a_written_patch_do_not_change_one_function(self):
        program = self.converse(*protected(BACKEND, "--control"), self.old)
        text = 'extern "C" long second();\nCOMPART_PATCH_SYMBOL(second, [](auto next) { return next() + 1; });'
        written, diff = self.write_patch("written", text, self.old), self.patch("-DSECOND_ALONE")
        for first, expected, other in ((diff, "22", written), (written, "12", diff)):
            compart("apply", program.pid, first)
            self.refused("Revert that first", "apply", program.pid, other)
            self.assertEqual(program("second"), expected)
            compart("revert", program.pid, first.stem)

    def test_a_written_patch_keeps_the_registers_that_old_callers_rely_on(self):
        program = self.converse(*protected(BACKEND, "--control"), self.old)
        text = """
            extern "C" int scaled(int, int, int, int, int, int, int);
            COMPART_PATCH_SYMBOL(scaled, [](auto next, auto... values) {
              fprintf(stderr, "%.1f and %d\\n", 0.5, (values, ...));
              return next(values...);
            });"""
        expected = program("crowded")
        compart("apply", program.pid, self.write_patch("loud", text, self.old))
        self.assertEqual(program("crowded"), expected)
        self.assertIn("0.5 and 6\n", program.log)

    def test_it_is_signed_and_watched(self):
        patch, watched = self.patch("-DSECOND_ALONE"), self.folder / "watched"
        watched.mkdir()
        compart("keygen", self.folder / "ops")
        variables = [f"COMPART_PATCH_DIR={watched}", f"COMPART_TRUSTED_KEYS={self.folder}/ops.pub"]
        program = self.converse("env", *variables, COMPART, "run", "--control", "--", self.stripped(self.old))
        self.refused("it is not signed", "apply", program.pid, patch)
        compart("sign", "--key", self.folder / "ops.key", patch)
        for name in ("fix.so.sig", "fix.so"):
            os.rename(self.folder / name, watched / name)
        wait_until(lambda: program("second") == "22")
        (watched / "fix.so").unlink()
        wait_until(lambda: status(program.pid)["patches"] == [])
        self.assertEqual(program("second"), "11")
