import os
import shutil
import signal

from rig.build import BUILD, compart, protected, status
from rig.server import wait_until
from support.driving import BACKEND, IS_ISOLATED, Case

TENFOLD = BUILD / "tests/patches/tenfold.so"


class Workers(Case):
    def start(self, *variables):
        return self.converse("env", *variables, *protected(BACKEND, "--control"), BUILD / "tests/unmodified/forking")

    def test_a_change_reaches_every_worker_and_later_ones(self):
        program = self.start()
        workers = [int(program("fork")), int(program("fork"))]
        self.assertEqual(program("values"), "13 13 13")
        self.assertIn("2 workers", compart("apply", program.pid, TENFOLD))
        workers.append(int(program("fork")))
        self.assertEqual(program("values"), "130 130 130 130")
        self.assertEqual(sorted(each["pid"] for each in status(program.pid)["workers"]), sorted(workers))
        self.assertIn("3 workers", compart("revert", program.pid, "tenfold"))
        self.assertEqual(program("values"), "13 13 13 13")

    def test_all_go_back_if_one_refuses(self):
        program = self.start()
        last = max(int(program("fork")) for _ in range(3))
        patch = self.folder / "picky.py"
        text = (
            "import compart, os\nassert os.getpid() != {}\n@compart.patch\ndef compressBound(next, size): return {}\n"
        )
        patch.write_text(text.format(0, 5))
        compart("apply", program.pid, patch)
        self.assertEqual(program("values"), "5 5 5 5")
        patch.write_text(text.format(last, 6))
        self.refused(f"worker {last} refused, so all went back", "apply", program.pid, patch)
        self.assertEqual(program("values"), "5 5 5 5")

    def test_a_stopped_worker_goes_back_too(self):
        if BACKEND != "mprotect":
            self.skipTest("it takes ten seconds, and does not depend on the back end")
        program = self.start()
        stopped = max(int(program("fork")) for _ in range(2))
        program("values")
        patch = self.folder / "five.py"
        patch.write_text("import compart\n@compart.patch\ndef compressBound(next, size): return 5\n")
        os.kill(stopped, signal.SIGSTOP)
        try:
            self.refused("it does not answer", "apply", program.pid, patch)
        finally:
            os.kill(stopped, signal.SIGCONT)
        wait_until(lambda: all(each.get("patches") == [] for each in status(program.pid)["workers"]))
        self.assertEqual(program("values"), "13 13 13")

    def test_a_worker_that_sheds_its_descriptors_user_and_environment(self):
        variables = []
        if IS_ISOLATED:
            # The worker starts its own helper, and its new user may have no way into the build.
            self.folder.chmod(0o755)
            helpers = shutil.copytree(BUILD / "libexec/compart", self.folder / "helpers")
            variables.append(f"COMPART_HELPER_DIR={helpers}")
        program = self.start(*variables)
        program("fork shed")
        self.assertEqual(program("values"), "13 13")
        compart("apply", program.pid, TENFOLD)
        self.assertEqual(program("values"), "130 130")

    def test_a_daemon_takes_over_the_watched_folder(self):
        compart("keygen", self.folder / "ops")
        watched = self.folder / "watched"
        watched.mkdir()
        program = self.start(f"COMPART_PATCH_DIR={watched}", f"COMPART_TRUSTED_KEYS={self.folder}/ops.pub")
        daemon = int(program("daemon"))
        program("fork")
        (self.folder / "tenfold.so").write_bytes(TENFOLD.read_bytes())
        compart("sign", "--key", self.folder / "ops.key", self.folder / "tenfold.so")
        for name in ("tenfold.so.sig", "tenfold.so"):
            (self.folder / name).rename(watched / name)
        wait_until(lambda: program("values") == "130 130")
        self.assertTrue(status(daemon)["signatures_required"])
        self.refused("not signed", "apply", daemon, BUILD / "tests/patches/plus_one.so")
