"""A patched program answers as the new build does, and keeps its state."""

from rig.build import compart, status

from .common import DiffCase

SOURCES = ["fixes.c", "namesakes.c"]
CHANGED = (
    "inlined switched labelled unlikely text verdict fraction square compared summed tiny reshaped twins imported large"
)
CHANGED_IN_CPP = "area function thrown other_type cleaned pointer"


class Fixes(DiffCase):
    def check(self, sources, questions, counters, *flags, **how):
        """`counters` has what each answers first, then with the patch, and then after its revert."""
        old, new = self.build("old", sources, *flags, **how), self.build("new", sources, "-DFIXED", *flags, **how)
        patch = self.diff(old, new)
        with self.start(old) as program, self.converse(self.stripped(new)) as fixed:
            before, after = ({each: one(each) for each in questions.split()} for one in (program, fixed))
            self.assertEqual([each for each in before if before[each] == after[each]], [])
            counted = [[int(program(each)) for each in counters]]
            for words, expected in ((("apply", patch), after), (("revert", "fix"), before)):
                compart(words[0], program.pid, words[1])
                self.assertEqual({each: program(each) for each in expected}, expected)
                counted.append([int(program(each)) for each in counters])
            self.assertEqual(dict(zip(counters, zip(*counted, strict=True), strict=True)), counters)

    def check_c(self, *flags, **how):
        counters = {
            "step": (1, 11, 12),
            "other_count": (7001, 7003, 7004),
            "first_counter": (1, 2, 3),
            "second_counter": (2, 1004, 6),
            "in_thread": (6, 107, 8),
        }
        self.check(SOURCES, CHANGED, counters, *flags, **how)

    def test_in_c(self):
        for compiler, flags in [
            *((compiler, [level]) for compiler in ("gcc", "clang") for level in ("-O0", "-O2", "-Os")),
            *((compiler, ["-fno-pie", "-no-pie"]) for compiler in ("gcc", "clang")),
            ("gcc", ["-O3", "-fcf-protection", "-fno-plt", "-Wl,-z,now,-z,pack-relative-relocs"]),
            ("gcc", ["-flto"]),
            ("gcc", ["-fno-toplevel-reorder"]),
            ("gcc", ["-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=safe,--gc-sections"]),
        ]:
            with self.subTest(compiler=compiler, flags=flags):
                self.check_c(*flags, compiler=compiler)

    def test_in_a_library(self):
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                self.check_c(compiler=compiler, is_library=True)

    def test_in_cpp(self):
        for flags, how in [
            ([], {}),
            ([], {"compiler": "clang"}),
            ([], {"is_library": True}),
            (["-fno-pie", "-no-pie"], {}),
        ]:
            with self.subTest(flags=flags, **how):
                self.check(["objects.cpp"], CHANGED_IN_CPP, {"visit": (1, 200, 3)}, *flags, **how)

    def test_functions_that_ubsan_marks_with_their_types(self):
        flags = ["-fsanitize=function", "-fno-sanitize-recover=all", *self.shared_sanitizer_runtime()]
        self.check(["objects.cpp"], CHANGED_IN_CPP, {"visit": (1, 200, 3)}, *flags, compiler="clang")
        self.assertEqual([each for each in self.listed("changed functions") if "old_thrower" in each], [])
        self.assertEqual(self.listed("new imports"), sorted(set(self.listed("new imports"))))

    def test_it_lists_what_has_changed_and_status_shows_it(self):
        old = self.build("old", SOURCES)
        patch = self.diff(old, self.build("new", SOURCES, "-DFIXED"))
        self.assertLessEqual({"inlined_here", "inlined_there", "step"}, set(self.listed("changed functions")))
        self.assertNotIn("other_count", self.listed("changed functions"))
        self.assertEqual(self.listed("new strings"), ['"456"', '"77"', '"pass"'])
        self.assertIn("neighbour", self.listed("new variables"))
        self.assertEqual(self.listed("new imports"), ["opterr", "strtol"])
        # From gcc 14 on, the old build has folded these two into their callers.
        new = {each.partition(".")[0] for each in self.listed("new functions")} - {"tiny", "imported"}
        self.assertEqual((new, self.printed.stderr), ({"added"}, ""))
        program = self.start(old)
        self.assertEqual(compart("apply", program.pid, patch), '"fix" applied\n')
        [shown] = status(program.pid)["patches"]
        self.assertEqual((shown["kind"], shown["in_force"], shown["build_id"]), ("patch", True, self.build_id(old)))
        self.assertIn("inlined_here", shown["functions"])

    def test_symbols_may_be_in_debug_files(self):
        builds = [self.build("old", SOURCES), self.build("new", SOURCES, "-DFIXED")]
        whole = self.diff(*builds).read_bytes()
        stripped = [self.stripped(each) for each in builds]
        self.refused("it is stripped", "diff", *stripped, "-o", self.folder / "fix.so")
        for each in builds:
            digits = self.build_id(each)
            file = self.folder / "debug/.build-id" / digits[:2] / f"{digits[2:]}.debug"
            file.parent.mkdir(parents=True, exist_ok=True)
            self.passed("objcopy", "--only-keep-debug", "--compress-debug-sections", each, file)
        self.assertEqual(self.diff(*stripped, "--debug-dir", self.folder / "debug").read_bytes(), whole)
        self.refused("it is a debug file", "diff", file, stripped[1], "-o", self.folder / "fix.so")
        for each, copy in zip(builds, stripped, strict=True):
            self.passed("objcopy", "--only-keep-debug", each, copy.with_name("linked.debug"))
            self.passed("objcopy", f"--add-gnu-debuglink={copy.with_name('linked.debug')}", copy)
        self.assertEqual(self.diff(*stripped).read_bytes(), whole)
