"""--dry-run, --trial and --require-in-force."""

import shutil
import time

from rig.build import compart, status, system_zlib
from rig.server import wait_until

from .common import BAD, GOOD, SKIPPED, Operating


class DryRun(Operating):
    def test_it_checks_everywhere_and_runs_nothing(self):
        program = self.start()
        program("fork")
        said = compart("apply", program.pid, GOOD, "--dry-run")
        self.assertRegex(
            said, r'^"good" would replace .*inflateGetHeader.* in zlib\. The checks gave the same in 1 worker\n'
        )
        self.assertIn(
            "would give new handles of zlib", compart("upgrade", program.pid, "zlib", system_zlib(), "--dry-run")
        )
        shown = status(program.pid)
        self.assertEqual((shown["patches"], len(shown["libraries"][0]["copies"])), ([], 1))
        self.assertNotIn("is loaded", program.log)
        compart("apply", program.pid, GOOD)
        self.assertIn("is loaded", program.log)
        self.assertIn("would change nothing", compart("apply", program.pid, GOOD, "--dry-run"))

    def test_it_finds_a_library_that_the_file_needs_and_runs_none_of_that(self):
        program = self.start()
        patch, needed = self.good_patch_that_needs(
            '#include <unistd.h>\n__attribute__((constructor)) void say() { write(2, "it has run\\n", 11); }'
        )
        self.assertIn("would replace", compart("apply", program.pid, patch, "--dry-run"))
        self.assertNotIn("it has run", program.log)
        hidden = needed.rename(self.folder / "hidden")
        self.refused("libneeded.so", "apply", program.pid, patch, "--dry-run")
        hidden.rename(needed)
        compart("apply", program.pid, patch)
        self.assertIn("it has run", program.log)

    def test_it_refuses_what_apply_would(self):
        program = self.start()
        unlinkable = self.folder / "unlinkable.so"
        unlinkable.write_bytes(GOOD.read_bytes().replace(b"\0stderr\0", b"\0stdgrr\0"))
        hollow = self.folder / "libz.so.1"
        self.passed("cc", "-shared", "-Wl,-soname,libz.so.1", "-xc", "/dev/null", "-o", hollow)
        for reason, *words in [
            ("undefined symbol: stdgrr", "apply", program.pid, unlinkable),
            ("it is not a patch", "apply", program.pid, system_zlib()),
            ("it lacks ", "upgrade", program.pid, "zlib", hollow),
        ]:
            for options in (["--dry-run"], []):
                self.refused(reason, *words, *options)

    def test_of_python_it_checks_the_syntax_and_says_what_not(self):
        program = self.start()
        patch, trace = self.folder / "fix.py", self.folder / "ran"
        patch.write_text(f"open({str(trace)!r}, 'w')\n")
        self.assertIn("Not checked: ", compart("apply", program.pid, patch, "--dry-run"))
        self.assertFalse(trace.exists())
        self.refused("it is not a patch", "apply", program.pid, patch)
        self.assertTrue(trace.exists())
        patch.write_text("def (\n")
        self.refused("SyntaxError", "apply", program.pid, patch, "--dry-run")


class Skipped(Operating):
    def test_it_says_so_everywhere_or_is_refused(self):
        program = self.start()
        self.assertIn("would be skipped: it is for zlib 1.2.11", compart("apply", program.pid, SKIPPED, "--dry-run"))
        self.refused(
            "it would not be in force: it is for zlib 1.2.11", "apply", program.pid, SKIPPED, "--require-in-force"
        )
        self.refused("it would not be in force", "apply", program.pid, SKIPPED, "--trial", "1")
        self.assertEqual(status(program.pid)["patches"], [])
        self.assertIn("It is kept, but is not in force", compart("apply", program.pid, SKIPPED))
        self.assertIn("SKIPPED: it is for zlib 1.2.11", compart("status", program.pid))
        self.assertRegex(compart("ps"), rf"\n{program.pid} .* fix \(SKIPPED: not in force\)")
        self.assertEqual(compart("apply", program.pid, GOOD, "--require-in-force"), '"good" applied\n')


class Trial(Operating):
    def names(self, program):
        return [each["name"] for each in status(program.pid)["patches"]]

    def test_a_bad_patch_goes_and_the_one_that_it_replaced_comes_back(self):
        program = self.start()
        compart("apply", program.pid, shutil.copy(GOOD, self.folder / "fix.so"))
        program("fork")
        command = self.begin_trial(program, shutil.copy(BAD, self.folder / "fix.so"), 600)
        self.assertEqual(program(">good"), "0")
        self.assertRegex(command.stdout.read(), r'"fix" was reverted: 1 of 1 calls failed, and none before')
        self.assertEqual((command.wait(), program(">good"), self.names(program)), (1, "1", ["fix"]))

    def test_the_process_needs_no_command_for_that(self):
        program = self.start()
        command = self.begin_trial(program, BAD, 600)
        command.kill()
        self.refused("another change is on trial", "apply", program.pid, GOOD)
        self.assertEqual(program("good"), "0")
        wait_until(lambda: '"bad" reverted after its trial' in program.log)
        self.assertEqual((program("good"), self.names(program)), ("1", []))

    def test_a_workers_death_reverts_it_and_its_exit_does_not(self):
        program = self.start(mode="abort")
        deaths = [(BAD, ">good", 1), (GOOD, ">die", 1), (GOOD, ">give up", 1)]
        for patch, ending, expected in (*deaths, (GOOD, ">exit", 0), (GOOD, ">_exit", 0), (GOOD, ">exec", 0)):
            program("fork")
            program(">good")
            command = self.begin_trial(program, patch, 600 if expected else 2)
            self.assertEqual(program(ending), "ended")
            self.assertEqual(("a worker died" in command.stdout.read(), command.wait()), (expected == 1, expected))
            self.assertEqual(self.names(program), [] if expected else ["good"])
            if not expected:
                compart("revert", program.pid, "good")

    def test_an_attack_that_goes_on_does_not_revert_a_good_patch(self):
        program = self.start()
        self.try_patches_under_attack(program, program)

    def test_nor_does_it_where_each_request_has_a_worker_of_its_own(self):
        program = self.start()
        self.try_patches_under_attack(
            program, lambda asked: [program(each) for each in ("fork", f">{asked}", ">_exit")]
        )

    def try_patches_under_attack(self, program, request):
        for _ in range(500):
            request("good")

        def attack():
            return [request(each) for each in ("attack", *["good"] * 4)]

        # The process compares with the time before, so there has to be some.
        limit = time.monotonic() + 1.5
        wait_until(lambda: attack() and time.monotonic() > limit)
        for patch, expected in ((BAD, 1), (GOOD, 0)):
            command = self.begin_trial(program, patch, 20 if expected else 1)
            wait_until(lambda command=command: attack() and command.poll() is not None)
            self.assertEqual(command.returncode, expected, command.stdout.read())

    def test_a_lone_process_is_warned_and_a_revert_ends_it(self):
        for mode in ("abort", "fail"):
            program = self.start(mode=mode)
            command = self.begin_trial(program, GOOD, 600)
            self.assertEqual("cannot survive a bad patch" in self.first_line, mode == "abort")
            self.assertIn("on trial for 600 s more", command.stdout.readline())
            compart("revert", program.pid, "good")
            self.assertEqual((command.wait(), self.names(program)), (1, []))


class Loading(Operating):
    def test_a_violation_is_still_caught_after_a_patch_has_set_a_handler_round_compart(self):
        program = self.start()
        patch, _ = self.good_patch_that_needs(
            "#include <signal.h>\n#include <unistd.h>\n"
            "int __sigaction(int, const struct sigaction*, struct sigaction*);\n"
            "__attribute__((constructor)) void take() {"
            "  __sigaction(SIGSEGV, &(struct sigaction){.sa_handler = _exit}, 0);"
            "}"
        )
        compart("apply", program.pid, patch)
        self.assertEqual((program("attack"), program("good")), ("0", "1"))
        self.assertIn("violation in zlib", program.log)


class WatchedFolder(Operating):
    def test_a_crash_names_what_every_start_applies(self):
        watched = self.folder / "watched"
        watched.mkdir()
        compart("keygen", self.folder / "ops")
        compart("sign", "--key", self.folder / "ops.key", shutil.copy(BAD, watched))
        program = self.start(
            f"COMPART_PATCH_DIR={watched}", f"COMPART_TRUSTED_KEYS={self.folder}/ops.pub", mode="abort"
        )
        self.assertRaisesRegex(
            EOFError, f'every start applies "bad" from the watched folder "{watched}"', program, "good"
        )
        self.assertIn(f'loading "{watched}/bad.so"', program.log)
