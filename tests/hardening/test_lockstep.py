import os
import shutil
import signal

from hardening.common import PROGRAM, SEEDED, HardeningCase
from rig.build import BUILD, OLD_ZLIB, compart, status, system_zlib
from rig.server import children_of, wait_until
from support.driving import run


class Lockstep(HardeningCase):
    def builds(self, *flags, name="pair"):
        """A folder with the plain library, and one built with these flags."""
        folder = self.folder / name
        folder.mkdir()
        for file, own in (("a.so", []), ("b.so", flags)):
            self.passed("cc", "-shared", "-fPIC", "-w", "-Wl,-soname,libseeded.so", *own, SEEDED, "-o", folder / file)
        return folder

    def zlibs(self, *files):
        (self.folder / "zlibs").mkdir()
        for index, file in enumerate(files):
            shutil.copy(file, self.folder / f"zlibs/{index}.so")
        return self.folder / "zlibs"

    def test_each_kind_of_answer_is_compared_and_effects_happen_once(self):
        program = self.start()
        compart("harden", program.pid, "seeded", self.builds("-DTWIST=1"))
        for how, effects, reason in [
            ("result", "visits=1 written=4", "the result differs"),
            ("output", "visits=1 written=4", "argument 1 differs at byte 4"),
            ("text", "visits=0 written=0", "the text of argument 1 differs"),
            ("number", "visits=0 written=0", "argument 2 differs"),
            ("callback", "visits=1 written=0", "it called seeded_visitor where the leader made the system call write"),
            ("file", "visits=1 written=0", "argument 4 differs at byte 2"),
        ]:
            self.assertEqual(program("answer same"), "0 visits=1 written=4")
            self.assertEqual(program(f"answer {how}"), f"-1 {effects}")
            self.assertIn(f'seeded:seeded_answer: variant "b": it disagrees with variant "a": {reason}', program.log)

    def test_strict_fails_the_call_and_selective_the_close(self):
        folder = self.builds("-DTWIST=1")
        for options, answers in (([], ["5", "-1", "-1"]), (["--selective"], ["5", "18", "-1"])):
            program = self.start()
            compart("harden", program.pid, "seeded", folder, *options)
            program("open")
            self.assertEqual([program("add 5"), program("add 13"), program("close")], answers)
            self.assertIn('violation in seeded:seeded_add: variant "b"', program.log)
            self.assertEqual([program("open"), program("add 1"), program("close")], ["0", "1", "0"])

    def test_the_selective_queue_is_bounded(self):
        program = self.start()
        compart("harden", program.pid, "seeded", self.builds(), "--selective")
        program("work 1")
        follower = self.variants_of(program)[1]["helper"]
        os.kill(follower, signal.SIGSTOP)
        try:
            print("work 1\n" * 5_000, end="", file=program.process.stdin, flush=True)
            wait_until(lambda: self.calls_of(program) > 1_000)
            wait_until(lambda: self.calls_of(program) == self.calls_of(program))
            self.assertLess(self.calls_of(program), 2_500)
        finally:
            os.kill(follower, signal.SIGCONT)
        self.assertEqual({program.process.stdout.readline() for _ in range(5_000)}, {"0\n"})

    def calls_of(self, program):
        return status(program.pid)["calls"]

    def variants_of(self, program):
        copies = [copy for library in status(program.pid)["libraries"] for copy in library["copies"]]
        return [variant for copy in copies for variant in copy["variants"]]

    def test_open_handles_finish_where_they_are_and_revert_ends_the_helpers(self):
        program, folder = self.start(), self.builds("-DTWIST=1")
        self.assertEqual(children_of(program.pid), [])
        program("open")
        program(f"harden {folder}/")
        self.assertEqual(
            [program("add 13"), program("close"), program("open"), program("add 2")], ["13", "0", "0", "2"]
        )
        self.assertEqual([each["helper"] for each in self.variants_of(program)], children_of(program.pid))
        program("revert pair")
        self.assertEqual([program("answer result")[0], program("add 2"), program("close")], ["0", "4", "0"])
        self.assertEqual(self.variants_of(program), [])
        self.assertEqual(children_of(program.pid), [])
        self.assertIn("no patch, upgrade or hardening", program("revert pair"))

    def test_only_named_functions(self):
        program, folder = self.start(), self.builds("-DTWIST=1", "-DLACKS_CLOSE")
        compart("harden", program.pid, "seeded", folder, "--only", "seeded_answer")
        self.assertEqual([program("answer result")[:2], program("open"), program("add 13")], ["-1", "0", "13"])
        self.refused("seeded_add has a handle", "harden", program.pid, "seeded", folder, "--only", "seeded_add")

    def test_refusals_move_no_call(self):
        program, folder = self.start(), self.builds("-DTWIST=1", "-DLACKS_CLOSE")
        self.refused('variant "b" lacks seeded_close', "harden", program.pid, "seeded", folder)
        self.refused("is not a build of zlib", "harden", program.pid, "zlib", folder)
        unloadable = self.builds("-Dusleep=no_such_function", "-DTWIST=1", name="unloadable")
        self.refused("undefined symbol: no_such_function", "harden", program.pid, "seeded", unloadable)
        for manifest, reason in [
            ('{"format": 2}', "Use a newer compart"),
            ("{", "cannot be read"),
            ('{"format": 1, "olny": []}', '"olny"'),
        ]:
            (folder / "variants.json").write_text(manifest)
            self.refused(reason, "harden", program.pid, "seeded", folder)
        (unloadable / "b.so").write_text("text")
        self.refused("not a shared object", "harden", program.pid, "seeded", unloadable)
        self.refused("it has 0 shared objects", "harden", program.pid, "seeded", self.folder)
        self.assertEqual((program("answer result")[0], children_of(program.pid)), ("0", []))
        ended = run("env", f"COMPART_SEEDED_HARDEN={self.folder}/missing", PROGRAM, input="pid\n")
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertIn("COMPART_SEEDED_HARDEN is set, but cannot read the folder", ended.stderr)

    def test_a_signed_folder_in_the_watched_folder(self):
        folder, watched = self.builds("-DTWIST=1"), self.folder / "watched"
        (folder / "variants.json").write_text('{"format": 1, "only": ["seeded_answer"]}')
        watched.mkdir()
        compart("keygen", self.folder / "ops")
        program = self.start(f"COMPART_PATCH_DIR={watched}", f"COMPART_TRUSTED_KEYS={self.folder}/ops.pub")
        self.refused("not signed", "harden", program.pid, "seeded", folder)
        self.assertIn("not signed", program(f"harden {folder}"))
        compart("sign", "--key", self.folder / "ops.key", f"{folder}/")
        shutil.copy(f"{folder}.sig", watched)
        shutil.copytree(folder, watched / "pair")
        wait_until(lambda: program("answer result").startswith("-1"))
        self.assertEqual([program("open"), program("add 13")], ["0", "13"])
        shutil.rmtree(watched / "pair")
        wait_until(lambda: program("answer result").startswith("0"))
        (folder / "variants.json").unlink()
        self.refused("changed since it was signed", "harden", program.pid, "seeded", folder)

    def test_patches_run_in_every_variant(self):
        program = self.start()
        compart("apply", program.pid, BUILD / "tests/patches/tenfold.so")
        compart("harden", program.pid, "zlib", self.zlibs(system_zlib(), system_zlib()))
        compart("apply", program.pid, BUILD / "tests/patches/plus_one.so")
        self.assertEqual(program("bound"), "131")
        compart("revert", program.pid, "tenfold")
        self.assertEqual(program("bound"), "14")
        self.assertEqual(status(program.pid)["violations"], 0)

    def test_two_versions_catch_cve_2018_25032(self):
        if not OLD_ZLIB.exists():
            self.skipTest("zlib 1.2.11 is missing; tests/run fetches it where micromamba is installed")
        folder = self.zlibs(OLD_ZLIB, system_zlib())
        old = self.start(f"LD_LIBRARY_PATH={OLD_ZLIB.parent}")
        self.assertEqual((old("deflate 1"), status(old.pid)["violations"]), ("corrupt", 0))
        for program, caveat in ((old, False), (self.start(), True)):
            self.assertEqual("crc32_combine_gen" in compart("harden", program.pid, "zlib", folder), caveat)
            self.assertEqual(
                [program("version"), program("deflate 8"), program("deflate 1")], ["1.2.11", "intact", "failed"]
            )
            self.assertIn('violation in zlib:deflate: variant "1": it disagrees with variant "0"', program.log)
