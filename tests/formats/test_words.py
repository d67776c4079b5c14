"""The words for rare shapes, and what stops a library that misuses a synced struct."""

from rig.build import BUILD, protected
from support.driving import BACKEND, IS_ISOLATED, Case, run

from .test_cases import BUILT, Comparing

# So that a library in this process cannot reach the program's memory either.
SUFFIX = "" if IS_ISOLATED else "_in_safe"


class Shapes(Comparing):
    options = ("--preload", BUILT / "shapes_preload.so")

    def gated(self, *words, backend=BACKEND, action="abort"):
        gate = ["env", f"COMPART_ON_VIOLATION={action}", *protected(backend, *self.options)]
        return run(*gate, BUILT / f"uses_shapes{SUFFIX}", *words)

    def test_results_are_those_of_the_plain_library(self):
        self.compare("shapes", "shapes")

    def test_a_description_with_no_sound_meaning_is_refused_at_the_first_copy(self):
        for case, reason in (
            ("hidden_pointer", "label_length .*argument 0 .*its field inner holds a pointer"),
            ("bare_cursor", r"skip_spaces .*argument 0 .*can be \.advancing"),
        ):
            self.assertEqual(self.gated(case, "", backend="none").returncode, 0)
            ended = self.gated(case, "")
            self.assertEqual(ended.stdout, "")
            self.assertRegex(ended.stderr, reason)

    def test_a_variadic_call_with_no_case_is_refused(self):
        self.assertIn(
            "average is called in a way that none of its cases describes", self.gated("unknown_case", "").stderr
        )

    def test_a_change_to_a_handles_field_reaches_the_library_or_is_refused(self):
        ended = self.gated("changed_field", "")
        self.assertEqual(ended.stdout, "" if IS_ISOLATED else "1\n")
        self.assertEqual("the program has changed a field of this handle" in ended.stderr, IS_ISOLATED)

    def test_the_application_never_sees_a_fault_in_a_synced_struct(self):
        for fault, (damaged, reason) in enumerate(
            (
                ("1195 0 5 1", "the field hooks holds callbacks, and was replaced"),
                ("1195 0 5 1", "the field on_turn is the application's"),
                ("1195 1 6 1", "the field limit is the application's"),
                ("1195 1 5 0", "points into SAFE|read of SAFE|not its own|unmapped memory"),
                ("1195 1 5 1", "the field next and its length no longer describe"),
            ),
            start=1,
        ):
            with self.subTest(fault):
                self.assertEqual(self.gated("fault", fault, backend="none").stdout, damaged + "\n")
                ended = self.gated("fault", fault, action="fail")
                self.assertEqual((ended.returncode, ended.stdout), (0, "-1 1 5 1\n"), ended.stderr)
                self.assertRegex(ended.stderr, f"violation in shapes:machine_turn: .*({reason})")

    def test_a_function_from_a_struct_passes_the_gate(self):
        self.assertEqual(self.gated("peek", 0, backend="none").stdout, "1139 1 5 1\n")
        ended = self.gated("peek", 0, action="fail")
        self.assertEqual(ended.stdout, "-1 1 5 1\n", ended.stderr)
        self.assertIn("violation in shapes:peek: ", ended.stderr)

    def test_a_method_has_to_be_the_librarys_own(self):
        if IS_ISOLATED:
            self.skipTest("an isolated library runs whatever it names, and the application does not")
        self.assertEqual(self.gated("fault", 6, backend="none").returncode, 0)
        self.assertIn("the field peek is not a function of the library's", self.gated("fault", 6).stderr)


class Tutorial(Case):
    """docs/wrapping.md"""

    def notes(self, *words, backend=BACKEND, action="abort"):
        program = BUILT / "notes_in_safe" if SUFFIX else BUILD / "examples/notes"
        gate = protected(backend, "--preload", BUILD / "examples/sqlite_preload.so", "--stats", self.folder / "stats")
        return run("env", f"COMPART_ON_VIOLATION={action}", *gate, program, *words, cwd=self.folder)

    def test_the_database_and_the_output_are_those_of_the_plain_library(self):
        (self.folder / "real").mkdir()
        (self.folder / "link").symlink_to("real")
        for action, words in (("abort", ["one", "route 66"]), ("fail", ["x" * 9_000])):
            expected = self.passed(BUILD / "examples/notes", self.folder / "plain.db", *words).stdout
            ended = self.notes("link/gated.db", *words, action=action)
            self.assertEqual((ended.returncode, ended.stdout, ended.stderr), (0, expected, ""))
        self.assertIn("route 66, under r, has 3 vowels and 2 digits", expected)
        self.assertEqual((self.folder / "real/gated.db").read_bytes(), (self.folder / "plain.db").read_bytes())
        self.assertEqual([each.name for each in (self.folder / "real").iterdir()], ["gated.db"])
        self.assertEqual(self.counts("sqlite")[-1]["backend"], BACKEND)

    def test_a_handle_tells_why_it_was_not_opened(self):
        ended = self.notes("nowhere/notes.db")
        self.assertEqual((ended.returncode, ended.stderr), (1, "notes: unable to open database file\n"))

    def test_a_helper_gets_no_file_outside_the_family(self):
        if not IS_ISOLATED:
            self.skipTest("only an isolated library is kept from other files")
        self.passed(BUILD / "examples/notes", self.folder / "other.db")
        self.assertEqual(self.notes("file:other.db", "one", backend="none").returncode, 0)
        self.assertRegex(
            self.notes("file:other.db", "one").stderr, "violation in sqlite:sqlite3_open: forbidden system call"
        )
