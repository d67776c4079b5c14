"""A function that a wrapper lacks is gated by name, and refused where that would give a wrong result."""

import shutil

from rig.build import BUILD, compart, protected, status
from support.driving import BACKEND, Case, run

BUILT = BUILD / "tests/named"
UNDESCRIBED = "counter_read,counter_peek,counter_take_name,counter_new_text,counter_is_own"


def command(*variables, backend=BACKEND, preload="partial_preload.so"):
    return ["env", *variables, *protected(backend, "--control", "--preload", BUILT / preload), BUILT / "partial_user"]


def answers(orders, *variables, **options):
    ended = run(*command(*variables, **options), input=orders.replace(" ", "\n") + "\n")
    return " ".join(ended.stdout.split()), ended.stderr


class PartlyDescribed(Case):
    def refused_last(self, reason, orders, *variables, **options):
        got, errors = answers(orders, *variables, **options)
        self.assertEqual(len(got.split()), len(orders.split()) - 1, errors)
        self.assertRegex(errors, f"has no description, and cannot be called: [^.]*{reason}[^.]*. Describe it")
        self.assertNotIn("ALLOW_UNGATED", errors)

    def test_both_kinds_of_function_share_a_handle(self):
        self.assertEqual(answers("open add add read is_own close"), ("0 0 0 10 1 0", ""))

    def test_safe_is_locked(self):
        self.assertEqual(answers("peek", backend="none"), ("42", ""))
        self.assertIn("violation in partial:counter_peek: read of SAFE", answers("peek")[1])

    def test_an_old_version_of_a_described_function_is_the_one_that_runs(self):
        self.assertEqual(answers("version"), ("1", ""))

    def test_the_library_keeps_the_applications_malloc(self):
        self.assertEqual(answers("open own_heap take_name new_text"), ("0 0 4 4", ""))

    def test_a_wrapper_that_had_its_own_heap_keeps_it(self):
        self.assertEqual(answers("open own_heap new_text", preload="own_heap_preload.so"), ("0 1 4", ""))
        self.assertEqual(answers("open own_heap", f"COMPART_ALLOW_UNGATED={UNDESCRIBED}"), ("0 1", ""))

    def test_a_copied_struct_is_refused(self):
        self.assertEqual(answers("open_in_safe add read", backend="none"), ("0 0 5", ""))
        self.refused_last("only as a copy", "open_in_safe add read")

    def test_a_poisoned_handle_is_refused(self):
        self.refused_last("poisoned", "open crash read", "COMPART_ON_VIOLATION=fail")

    def test_a_library_in_a_helper_is_refused_after_a_warning(self):
        got, errors = answers("open add close", backend="process")
        self.assertEqual(got, "0 0 0")
        self.assertRegex(errors, r"\Acompart: partial runs in a helper.*partial_user imports .*counter_read[^\n]*\n\Z")
        self.refused_last("helper process", "new_text", backend="process")

    def test_an_exemption_does_not_let_a_helpers_handle_through(self):
        for exempt in (UNDESCRIBED, "partial_user"):
            self.refused_last("only as a copy", "open add read", f"COMPART_ALLOW_UNGATED={exempt}", backend="process")

    def test_a_handle_of_an_upgraded_copy_is_refused(self):
        program = self.converse(*command())
        program("open")
        compart("upgrade", program.pid, "partial", shutil.copy(BUILT / "libpartial.so.1", self.folder / "newer.so.1"))
        self.assertEqual(
            [program(each) for each in ("add", "read", "read", "close", "open")], ["0", "5", "5", "0", "0"]
        )
        self.assertEqual(program.log.count("still runs in the copy of the library that was upgraded"), 1)
        self.assertRaisesRegex(EOFError, "a handle of another copy", program, "read")

    def test_a_running_program_is_not_moved_to_a_helper(self):
        program = self.converse(*command())
        with self.assertRaisesRegex(RuntimeError, "no description, and .*partial_user imports .*counter_read"):
            compart("backend", program.pid, "partial", "process")
        self.assertEqual(program("new_text"), "4")


class WhollyByName(Case):
    def test_status_shows_it_and_repairs_that_need_descriptions_are_refused(self):
        program = self.converse(*protected(BACKEND, "--control", "--gate", "libpartial.so.1"), BUILT / "partial_user")
        self.assertEqual([program(each) for each in ("open", "add", "read")], ["0", "0", "5"])
        (shown,) = status(program.pid)["libraries"]
        self.assertEqual((shown["name"], shown["backend"], shown["calls"]), ("partial", BACKEND, 3))
        newer = shutil.copy(BUILT / "libpartial.so.1", self.folder / "newer.so.1")
        for words in (["backend", "partial", "process"], ["upgrade", "partial", newer]):
            self.assertRaisesRegex(RuntimeError, "gated by name", compart, words[0], program.pid, *words[1:])
