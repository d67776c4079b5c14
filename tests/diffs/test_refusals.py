"""What cannot be done safely is refused with its cause, and no file is written."""

from rig.build import COMPART, compart, status
from support.driving import run

from .common import DiffCase

SOURCES = ["refused.c"]


class Refusals(DiffCase):
    def refused_diff(self, reason, old, new, *options):
        self.refused(reason, "diff", old, new, "-o", self.folder / "refused.so", *options)
        self.assertFalse((self.folder / "refused.so").exists())

    def test_changes_to_the_programs_state(self):
        for compiler in ("gcc", "clang"):
            old = self.build("old", SOURCES, compiler=compiler)
            for macro, reason in [
                (
                    "NEW_MEMBER",
                    "the layout of the type account has changed, and existing data has the old one: it has a new",
                ),
                ("SWAPPED_MEMBERS", "its member limit has moved"),
                ("OTHER_MEMBER_TYPE", "its member rate was an integer of 4 bytes and is now a float of 4 bytes"),
                ("NEW_ENUMERATOR", "active was 0 and is now 1"),
                ("ENUMERATOR_BEFORE_THE_LAST", "frozen was 1 and is now 2"),
                ("OTHER_SIZE", "the size of the variable buffer has changed from 64 to 128 bytes"),
                ("OTHER_FIRST_VALUE", "the first value of the variable budget has changed"),
                ("OTHER_STRING", "the first value of the variable banner has changed"),
                ("NAMESAKE", "warned in warn_once, and now there are 2"),
                ("RENAMED", "the variable total is gone and sum is new"),
                ("NEW_THREAD_LOCAL", "the thread-local variable depth is new"),
                ("OTHER_TABLE", "the constant operations has changed"),
                ("OTHER_START_UP", "the start-up code has changed: prepare has run already"),
                ("NEW_CONSTRUCTOR", "the start-up code has changed"),
                ("OTHER_SIGNATURE", "handler has changed, but its signature was"),
                ("NOTHING", "no function differs"),
            ]:
                with self.subTest(compiler=compiler, change=macro):
                    self.refused_diff(reason, old, self.build("new", SOURCES, f"-D{macro}", compiler=compiler))

    def test_what_only_seems_unsafe_is_taken(self):
        old = self.build("old", SOURCES)
        for macro, changed in [
            ("LOCAL_TYPE", "use_local"),
            ("SIGNEDNESS", "use_account"),
            ("ENUMERATOR_AT_THE_END", "use_account"),
            ("MOVED_LINES", "prepare (only its line numbers)"),
        ]:
            with self.subTest(macro):
                self.diff(old, self.build("new", SOURCES, f"-D{macro}"))
                self.assertEqual(
                    (self.listed("changed functions"), bool(self.printed.stderr)), ([changed], "line" in changed)
                )

    def test_a_flag_in_the_low_byte_of_a_register_is_no_argument(self):
        def build(name):
            return self.build(name, SOURCES, f"-D{name}", compiler="clang")

        old, only = build("OLD"), ("--only", "use_register")
        for name in ("REST_OF_A_REGISTER", "BYTE_THAT_JOINS_THE_REST"):
            self.refused_diff("an argument that old callers may not pass", old, build(name), *only)
        for name in ("FLAG_IN_A_BYTE", "FLAG_THAT_IS_COPIED"):
            self.diff(old, build(name), *only)

    def test_a_variable_that_the_old_build_lacks_is_warned_of(self):
        for compiler in ("gcc", "clang"):
            self.diff(*(self.build(name, SOURCES, f"-D{name}", compiler=compiler) for name in ("OLD", "FIRST_READ")))
            self.assertIn("has optimised the variable longest away", self.printed.stderr)

    def test_lambdas_coroutines_and_thunks(self):
        for compiler in ("gcc", "clang"):

            def build(macro, compiler=compiler):
                return self.build(macro, ["refused.cpp"], "-w", "-std=c++20", f"-D{macro}", compiler=compiler)

            old = build("OLD")
            self.refused_diff("lambdas have been added, removed or moved", old, build("STORED_LAMBDA"))
            self.refused_diff("the coroutine ", old, build("SUSPENSION"))
            self.diff(old, build("SECOND_BASE"))
            self.assertEqual(self.printed.stderr, "")
            with self.start(old) as program:
                self.assertEqual(program("stored"), "100214")
                compart("apply", program.pid, self.diff(old, build("LOCAL_LAMBDA")))
                self.assertEqual(program("stored"), "100214")

    def test_without_debug_information_it_says_what_was_not_checked(self):
        """It is also the control: the new code then misreads the old data."""
        for level in ("-g0", "-g1"):
            old, new = self.build("old", SOURCES, level), self.build("new", SOURCES, level, "-DSWAPPED_MEMBERS")
            self.diff(old, new)
            self.assertIn("the layouts of types were not checked", self.printed.stderr)

    def test_a_library_is_pointed_to_upgrade(self):
        old, new = (self.build(name, SOURCES, f"-D{name}", is_library=True) for name in ("OLD", "NEW_MEMBER"))
        self.refused_diff("compart upgrade", old, new)

    def test_sanitizers_that_cannot_come_late(self):
        old = self.build("old", SOURCES)
        with_asan = self.build("new", SOURCES, "-fsanitize=address")
        self.refused_diff("AddressSanitizer, which cannot be loaded late", old, with_asan, "--only", "use_account")
        with_runtime = self.build("new", SOURCES, "-fsanitize=undefined", compiler="clang")
        self.refused_diff("-shared-libsan", old, with_runtime, "--only", "use_account")

    def test_bad_input(self):
        old, new = self.build("old", SOURCES), self.build("new", SOURCES, "-DSIGNEDNESS")
        (self.folder / "text").write_text("not a program")
        (self.folder / "cut").write_bytes(new.read_bytes()[:9_000])
        for reason, other, options in [
            ("No such file", self.folder / "missing", []),
            ("not a regular file", self.folder, []),
            ("not a valid ELF file", self.folder / "text", []),
            ("cannot use", self.folder / "cut", []),
            ("not linked alike", self.build("library", SOURCES, is_library=True), []),
            ('has no function "nothing"', new, ["--only", "nothing"]),
            ("only inlined or as a clone. Name the functions that use it: ask", new, ["--only", "as_text"]),
        ]:
            with self.subTest(reason):
                self.refused_diff(reason, old, other, *options)
        self.refused_diff("no build ID", self.build("bare", SOURCES, "-Wl,--build-id=none"), new)
        self.refused("it is one of the two builds", "diff", old, new, "-o", old)
        self.assertEqual(run(COMPART, "diff", old, new).returncode, 2)

    def test_a_process_takes_it_only_for_its_own_build(self):
        for is_library, reason in ((False, "and this program is"), (True, "and this process's libfixed.so is")):
            old, new = (self.build(name, SOURCES, f"-D{name}", is_library=is_library) for name in ("OLD", "SIGNEDNESS"))
            patch = self.diff(old, new)
            with self.start(new) as program:
                self.refused(reason, "apply", program.pid, patch)
                self.assertEqual(status(program.pid)["patches"], [])
        with self.start(old) as program:
            (self.folder / "cut.so").write_bytes(patch.read_bytes()[:-8])
            self.refused("truncated", "apply", program.pid, self.folder / "cut.so")
            compart("apply", program.pid, patch)
