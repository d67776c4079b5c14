from rig.build import BUILD, compart, protected, status
from support.driving import BACKEND, Case

HERE = BUILD / "tests/unmodified"


class Redirects(Case):
    def setUp(self):
        super().setUp()
        self.program = self.converse(*protected(BACKEND, "--control"), HERE / "prologues")

    def edited(self, patch, old=b"", new=b""):
        (self.folder / "edited.so").write_bytes((HERE / patch).read_bytes().replace(old, new))
        return self.folder / "edited.so"

    def test_functions_are_redirected_stacked_and_restored(self):
        program = self.program
        before = program("bytes")
        compart("apply", program.pid, HERE / "redirects.so")
        self.assertEqual(program("values").split(), ["101"] * 5)
        self.assertNotEqual(program("bytes"), before)
        compart("apply", program.pid, self.edited("redirects.so"))
        self.assertEqual(program("values").split(), ["201"] * 5)
        self.assertEqual([each["name"] for each in status(program.pid)["patches"]], ["redirects", "edited"])
        compart("revert", program.pid, "redirects")
        self.assertEqual(program("values").split(), ["101"] * 5)
        compart("revert", program.pid, "edited")
        self.assertEqual(program("values").split(), ["1"] * 5)
        self.assertEqual(program("bytes"), before)

    def test_code_changes_under_running_threads(self):
        program = self.program
        before = program("bytes")
        for _ in range(3):
            program("thread")
        for _ in range(40):
            compart("apply", program.pid, HERE / "redirects.so")
            compart("revert", program.pid, "redirects")
        calls, wrong = map(int, program("counts").split())
        self.assertEqual((calls > 10_000, wrong), (True, 0))
        self.assertEqual(program("bytes"), before)

    def test_refusals_name_the_cause_and_change_nothing(self):
        before = self.program("bytes")
        for patch, old, new, reason in [
            ("redirects.so", b"calling", b"unknown", 'no function "unknown"'),
            ("redirects.so", b"calling", b"is_tiny", "it is too short"),
            ("redirects.so", b"calling", b"looping", "branches into its first"),
            ("redirects.so", b"0123456789abcdef", b"fedcba9876543210", "this program is 0123456789abcdef"),
            ("imports.so", b"getpgrp", b"nothing", 'no module of this program imports "nothing"'),
        ]:
            with self.subTest(reason):
                self.refused(reason, "apply", self.program.pid, self.edited(patch, old, new))
        self.assertEqual(self.program("bytes"), before)

    def test_an_import_is_patched_in_later_modules_too(self):
        program = self.program
        compart("apply", program.pid, HERE / "imports.so")
        patched = int(program("import")), int(program(HERE / "liblate_caller.so"))
        compart("revert", program.pid, "imports")
        usual = int(program("import"))
        self.assertEqual(patched, (usual + 1, usual + 1))
        self.assertEqual(int(program(HERE / "liblate_caller.so")), usual)
