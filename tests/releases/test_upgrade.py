"""Programs that were built with the last release go on working once this one is installed over it."""

import os
import shutil
import zlib
from pathlib import Path

from rig.build import BUILD, system_zlib
from support.driving import Case, run

RELEASE = Path(os.environ["COMPART_RELEASE"])
# The programs have this place built in.
PREFIX = RELEASE / "prefix"
HELPERS = PREFIX / "libexec/compart"
COMPART = PREFIX / "bin/compart"
OLD = RELEASE / "consumer"
CHECKSUM = zlib.crc32(b"text")
PATCH = "import compart\n@compart.patch\ndef crc32(next, crc, data, size):\n    return next(crc, data, size) + 1\n"
ADVICE = "Rebuild it with this release, or keep that release's helpers"


def files_in(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}


def on(backend):
    return ["env", f"COMPART_BACKEND={backend}"]


class Installed(Case):
    def setUp(self):
        super().setUp()
        shutil.rmtree(PREFIX)
        self.passed("cmake", "--install", RELEASE / "compart", "--prefix", PREFIX)
        self.old_helpers = files_in(HELPERS)
        self.passed("cmake", "--install", BUILD, "--prefix", PREFIX)
        self.patch = self.folder / "plus_one.py"
        self.patch.write_text(PATCH)

    def assert_works(self, app, backend):
        self.assertEqual((app("backend"), int(app("text"))), (backend, CHECKSUM))
        self.passed(COMPART, "apply", app.pid, self.patch)
        self.assertEqual(int(app("text")), CHECKSUM + 1)
        self.passed(COMPART, "revert", app.pid, "plus_one")
        self.assertEqual(int(app("text")), CHECKSUM)

    def greet(self, backend):
        options = ["--preload", OLD / "greeter_preload.so", "--stats", self.folder / "stats"]
        return run(*on(backend), COMPART, "run", *options, "--", OLD / "greeted")

    def test_the_old_command_drives_a_new_process(self):
        old = RELEASE / "compart/bin/compart"
        new = self.converse(*on("mprotect"), COMPART, "run", "--control", "--", BUILD / "tests/unmodified/forking")
        new("fork")
        self.assertIn(
            "and the same in 1 worker", self.passed(old, "apply", new.pid, BUILD / "tests/patches/tenfold.so").stdout
        )
        self.assertEqual(new("values"), "130 130")
        self.assertIn('patch "tenfold" of zlib', self.passed(old, "status", new.pid).stdout)
        self.passed(old, "upgrade", new.pid, "zlib", system_zlib())
        self.passed(old, "revert", new.pid, "tenfold")
        self.assertEqual(new("values"), "13 13")

    def test_an_old_process_changes_nothing_for_what_it_lacks(self):
        app = self.converse(*on("mprotect"), OLD / "app")
        for options in (["--dry-run"], ["--trial", "1"], ["--require-in-force"]):
            self.refused(
                f"earlier release of compart, which has no {options[0]}", "apply", app.pid, self.patch, *options
            )
        self.refused("which has no --dry-run", "upgrade", app.pid, "zlib", system_zlib(), "--dry-run")
        self.refused("earlier release", "status", app.pid, "--prometheus")
        self.assertEqual(int(app("text")), CHECKSUM)
        self.assertIn("It is from an earlier release", self.passed(COMPART, "status", app.pid).stdout)
        self.assertRegex(self.passed(COMPART, "ps").stdout, rf"\n{app.pid} +0 +zlib ")

    def test_the_old_helpers_are_left_alone(self):
        self.assertIn("compart-python.so", self.old_helpers)
        self.assertTrue(files_in(HELPERS) == self.old_helpers)

    def test_the_new_helpers_work_beside_them(self):
        for variables in ([], [f"COMPART_HELPER_DIR={HELPERS}"]):
            self.assertRegex(self.passed("env", *variables, COMPART, "doctor").stdout, r"process +works")
            maps = self.passed(*on("process"), *variables, COMPART, "run", "--", "cat", "/proc/self/maps").stdout
            self.assertRegex(maps, r"/layout-\d+/compart-preload.so")

    def test_an_old_program_runs_in_a_helper_and_takes_a_python_patch(self):
        for backend in ("mprotect", "process"):
            for variables in ([], [f"COMPART_HELPER_DIR={HELPERS}"]):
                self.assert_works(self.converse(*on(backend), *variables, OLD / "app"), backend)

    def test_it_would_not_with_the_new_helpers_in_the_place_of_its_own(self):
        (newer,) = HELPERS.glob("layout-*")
        shutil.copytree(newer, HELPERS, dirs_exist_ok=True)
        ended = run(*on("process"), OLD / "app", input="text\n")
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertIn("cannot share a process", ended.stderr)

    def test_an_old_preload_file(self):
        for backend in ("mprotect", "process"):
            ended = self.greet(backend)
            self.assertEqual((ended.returncode, ended.stderr), (0, ""))
            self.assertEqual((self.counts("greeter")[-1]["calls"], self.counts("greeter")[-1]["backend"]), (1, backend))

    def test_an_old_program_under_the_new_compart_run(self):
        as_child = ["sh", "-c", '"$0"; true', OLD / "app"]
        for backend in ("mprotect", "process"):
            for command in ([OLD / "app"], [OLD / "app_in_library"], as_child):
                with self.subTest(backend=backend, command=command):
                    app = self.converse(*on(backend), COMPART, "run", "--", *command)
                    self.assert_works(app, backend)
                    self.assertIn(f"{HELPERS}/compart-preload.so", Path(f"/proc/{app.pid}/maps").read_text())

    def test_an_old_module_that_is_loaded_later_needs_the_old_preload_library_named(self):
        command = ["--", "python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", OLD / "libapp_code.so"]
        self.assertIn("cannot share a process", run(COMPART, "run", *command).stderr)
        self.passed(COMPART, "run", "--preload", HELPERS / "compart-preload.so", *command)

    def test_where_the_old_helpers_are_gone_the_message_says_what_to_do(self):
        for each in self.old_helpers:
            (HELPERS / each).unlink()
        app = self.converse(*on("mprotect"), OLD / "app")
        for ended in (
            run(COMPART, "run", "--", OLD / "app", input=""),
            run(COMPART, "run", "--", "env", OLD / "app", input=""),
            self.greet("mprotect"),
            run(COMPART, "apply", app.pid, self.patch),
        ):
            self.assertEqual(ended.returncode, 1, ended.stderr)
            self.assertIn(ADVICE, ended.stderr)
        self.assertEqual(int(app("text")), CHECKSUM)


class Packaged(Case):
    def package(self, build, name):
        self.passed("cpack", "--config", build / "CPackConfig.cmake", "-G", "DEB", "-B", self.folder / name)
        return next((self.folder / name).glob("*.deb"))

    def dpkg(self, *words):
        forced = "--force-depends,not-root,script-chrootless,bad-path"
        self.passed("dpkg", f"--root={self.folder}/root", f"--log={self.folder}/log", forced, *words)

    def test_the_package_keeps_the_old_helpers_until_it_is_removed(self):
        old, new = self.package(RELEASE / "compart", "old"), self.package(BUILD, "new")
        (self.folder / "root/var/lib/dpkg").mkdir(parents=True)
        helpers = self.folder / "root/usr/libexec/compart"
        self.dpkg("--install", old)
        before = files_in(helpers)
        self.assertIn("compart-host", before)
        for _ in range(2):
            self.dpkg("--install", new)
            self.assertTrue(files_in(helpers) == before)
            self.assertEqual(
                (len(list(helpers.glob("layout-*/compart-host"))), os.listdir(helpers.parent)), (1, ["compart"])
            )
        self.dpkg("--remove", "compart")
        self.assertFalse(helpers.exists())

        # Without its scripts, it would not.
        bare = self.folder / "bare"
        self.passed("dpkg-deb", "--raw-extract", new, bare)
        for each in ("preinst", "postinst", "postrm"):
            (bare / "DEBIAN" / each).unlink()
        self.passed("dpkg-deb", "-Znone", "--build", bare)
        self.dpkg("--install", old)
        self.dpkg("--install", self.folder / "bare.deb")
        self.assertEqual(files_in(helpers), {})
