"""Each file gets the helpers of its own layout. Stand-ins play the earlier release, which tests/releases builds."""

import os
import shutil
import sys

from layout.records import ROOT, layout_number
from rig.build import BUILD, COMPART
from support.driving import Case, run

OWN = layout_number(ROOT)
EARLIER = OWN - 1
HELPERS = BUILD / f"libexec/compart/layout-{OWN}"
SHOWS_MAPS = """
#include <stdio.h>
int main(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int each; (each = getc(maps)) != EOF;) putchar(each);
}
"""
PRELOAD = "void compart_catch_up(void) {}"
ADVICE = "Rebuild it with this release, or keep that release's helpers"


class Picking(Case):
    def setUp(self):
        super().setUp()
        self.install("helpers")
        self.program = self.compile("program", SHOWS_MAPS, EARLIER)

    def install(self, name):
        self.helpers = self.folder / name
        self.own = shutil.copytree(HELPERS, self.helpers / HELPERS.name, copy_function=os.symlink)
        self.compile(f"{name}/compart-preload.so", PRELOAD, EARLIER, "-shared")
        self.compile(f"{name}/compart-wiping.so", "", None, "-shared")

    def compile(self, name, source, layout, *flags):
        header = self.folder / "compart/runtime/layout.hpp"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f"#define COMPART_DETAIL_LAYOUT_VERSION {layout}\n")
        note = [ROOT / "src/layout_note.c"] if layout else []
        built = self.folder / name
        built.unlink(missing_ok=True)
        self.passed("cc", "-fPIC", f"-I{self.folder}", *note, "-xc", "-", "-xnone", *flags, "-o", built, input=source)
        return built

    def run_words(self, *words):
        return ["env", f"COMPART_HELPER_DIR={self.helpers}", COMPART, "run", *words]

    def assert_gets(self, layout, *words, file="compart-preload.so"):
        maps = self.passed(*self.run_words(*words)).stdout
        found = {each.split(maxsplit=5)[5] for each in maps.splitlines() if each.endswith(file)}
        self.assertEqual(found, {str((HELPERS if layout == OWN else self.helpers) / file)})

    def assert_refused(self, reason, *words):
        ended = run(*self.run_words(*words))
        self.assertEqual((ended.returncode, ended.stdout), (1, ""), ended.stderr)
        self.assertIn(reason, ended.stderr)

    def test_each_helper_carries_its_layout(self):
        self.assertGreater(len(list(HELPERS.iterdir())), 7)
        for each in HELPERS.iterdir():
            self.assertRegex(each.read_bytes(), rb"(?s)\x08\0{3}.\0{3}\x%02x\0{3}compart\0" % OWN, each)

    def test_a_program_gets_the_preload_library_of_its_layout(self):
        self.assert_gets(EARLIER, "--", self.program)
        self.assert_gets(EARLIER, "--safe", "openssl", "--", self.program, file="compart-wiping.so")
        for layout in (OWN, None):
            self.assert_gets(OWN, "--", self.compile("program", SHOWS_MAPS, layout))

    def test_so_does_a_scripts_interpreter(self):
        script = self.folder / "script"
        script.write_text(f"#!{self.program}\n")
        script.chmod(0o755)
        self.assert_gets(EARLIER, "--", script)

    def test_so_does_a_program_whose_library_has_the_layout(self):
        (self.folder / "elsewhere").mkdir()
        link = self.folder / "elsewhere/link"
        link.symlink_to(self.program)
        for layout in (EARLIER, OWN):
            self.compile("libpart.so", "", layout, "-shared")
            self.compile("program", SHOWS_MAPS, None, f"-L{self.folder}", "-Wl,--no-as-needed,-lpart,-rpath,$ORIGIN")
            self.assert_gets(layout, "--", link)

    def test_so_does_a_child(self):
        spawn = "import os, sys; os.waitpid(os.posix_spawn(sys.argv[1], ['child'], os.environ), 0)"
        for name in ("plain", "with a space"):
            self.install(name)
            for starter in (["sh", "-c", '"$0"; true'], ["env"], [sys.executable, "-c", spawn]):
                self.assert_gets(EARLIER, "--", *starter, self.program)
                self.assert_gets(OWN, "--", *starter, self.compile("newer", SHOWS_MAPS, OWN))

    def test_a_preload_file_decides_for_a_plain_program(self):
        for layout in (EARLIER, OWN):
            mine = self.compile("mine.so", PRELOAD, layout, "-shared")
            self.assert_gets(layout, "--preload", mine, "--", "cat", "/proc/self/maps")

    def test_files_of_two_layouts_are_refused(self):
        mine = self.compile("mine.so", PRELOAD, OWN, "-shared")
        reason = f'"{self.program}" (layout {EARLIER}) and "{mine}" (layout {OWN})'
        self.assert_refused(reason, "--preload", mine, "--", self.program)

    def test_where_the_helpers_are_gone_the_message_says_what_to_do(self):
        mine = self.folder / "mine.so"
        (self.helpers / "compart-preload.so").rename(mine)
        self.assert_refused(ADVICE, "--", self.program)
        self.assert_refused(ADVICE, "--preload", mine, "--", "true")
        self.assertIn(ADVICE, run(*self.run_words("--", "env", self.program)).stderr)

    def test_the_variable_may_name_the_helpers_of_one_release(self):
        shutil.move(self.own, self.folder / "copy")
        self.assert_gets(EARLIER, "--", "cat", "/proc/self/maps")
        self.helpers = self.folder / "copy"
        self.assert_gets(OWN, "--control", "--", "cat", "/proc/self/maps", file="compart-control.so")

    def test_a_plug_in_of_another_layout_is_not_loaded(self):
        loud = "#include <unistd.h>\n__attribute__((constructor)) void loaded(void) { _exit(42); }"
        plug_in = self.own / "compart-control.so"
        self.compile(plug_in, loud, EARLIER, "-shared")
        self.assert_refused(f"is for layout {EARLIER}, and this program has layout {OWN}", "--control", "--", "true")
        self.compile(plug_in, loud, OWN, "-shared")
        self.assertEqual(run(*self.run_words("--control", "--", "true")).returncode, 42)
