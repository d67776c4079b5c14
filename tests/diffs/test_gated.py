"""A diff of a gated library runs inside its compartment."""

import os
import shutil
import unittest

from rig.build import BUILD, compart, status
from support.driving import BACKEND, IS_ISOLATED

from .common import DiffCase

HERE = BUILD / "tests/diffs"
OLD, NEW = HERE / "libfixed.so", HERE / "new/libfixed.so"


class Gated(DiffCase):
    def setUp(self):
        super().setUp()
        self.patch = self.diff(OLD, NEW)

    def metering(self, backend=BACKEND, *variables):
        settings = f"COMPART_BACKEND={backend}", "COMPART_ON_VIOLATION=fail"
        return self.converse("env", *settings, *variables, HERE / "metering")

    def test_open_handles_and_the_librarys_own_calls_get_it(self):
        program = self.metering()
        self.assertEqual((program("kept"), program("opened")), ("10", "1"))
        self.assertEqual(compart("apply", program.pid, self.patch), '"fix" applied\n')
        self.assertEqual((program("kept"), program("fresh"), program("opened")), ("30", "20", "402"))
        [shown] = status(program.pid)["patches"]
        self.assertEqual((shown["library"], shown["in_force"], shown["calls"]), ("meter", True, 3))
        compart("revert", program.pid, "fix")
        self.assertEqual((program("kept"), program("opened")), ("40", "2"))
        self.assertNotIn("violation", program.log)

    def test_the_new_code_cannot_read_safe(self):
        for backend, expected in ((BACKEND, "-1"), ("none", str(ord("S")))):
            program = self.metering(backend)
            compart("apply", program.pid, self.patch)
            self.assertEqual(program("peek"), expected)
            self.assertEqual("violation in meter" in program.log, backend != "none")

    def test_it_outlasts_a_violation(self):
        program = self.metering()
        compart("apply", program.pid, self.patch)
        self.assertEqual((program("crash"), program("fresh")), ("-1", "20"))
        compart("revert", program.pid, "fix")
        self.assertEqual((program("fresh"), program("crash"), program("fresh")), ("10", "-1", "10"))

    def test_it_changes_under_the_programs_threads_and_the_librarys(self):
        program = self.metering()
        program("kept")
        program("*fresh 10 20 ")
        program("*in_thread 0 ")
        for _ in range(25):
            compart("apply", program.pid, self.patch)
            self.assertEqual(program("fresh"), "20")
            compart("revert", program.pid, "fix")
        asked, unexpected = map(int, program("counts").split())
        self.assertEqual((asked > 50, unexpected), (True, 0))

    def test_it_is_on_each_copy_of_its_build_and_no_other(self):
        program = self.metering()
        program("kept")
        compart("apply", program.pid, self.patch)
        if not IS_ISOLATED:
            compart("backend", program.pid, "meter", "process")
            self.assertEqual(program("fresh"), "20")
            compart("backend", program.pid, "meter", BACKEND)
        compart("upgrade", program.pid, "meter", self.renamed(OLD, "same"))
        self.assertEqual(program("fresh"), "20")
        self.assertIn(
            '"fix" is not for that build', compart("upgrade", program.pid, "meter", self.renamed(NEW, "next"))
        )
        self.assertFalse(status(program.pid)["patches"][0]["in_force"])
        self.assertEqual(program("kept"), "30")
        compart("apply", program.pid, self.diff(NEW, OLD, name="back"))
        self.assertEqual((program("fresh"), program("kept")), ("10", "50"))

    @unittest.skipUnless(IS_ISOLATED, "only an isolated copy loads the file again")
    def test_it_is_not_put_on_a_build_that_has_replaced_the_file(self):
        installed = shutil.copy(OLD, self.folder)
        program = self.metering(BACKEND, f"LD_PRELOAD={installed}")
        compart("apply", program.pid, self.patch)
        os.rename(shutil.copy(NEW, self.folder / "update"), installed)
        self.assertEqual((program("crash"), program("fresh"), program("opened")), ("-1", "20", "401"))
        self.assertIn('has been replaced, and its isolated copy runs that build, without "fix"', program.log)
        compart("revert", program.pid, "fix")
        self.refused("has been replaced", "apply", program.pid, self.patch)

    def test_one_of_an_ungated_library_names_the_isolated_copies_that_load_it_too(self):
        old, new = (self.build(name, ["running.c"], f"-D{name}", is_library=True) for name in ("OLD", "FIRST"))
        needed, user = old.rename(old.with_name("libneeded.so")), shutil.copy(OLD, self.folder)
        for each in (needed, new):
            self.passed("patchelf", "--set-soname", "libneeded.so", each)
        self.passed("patchelf", "--add-needed", needed, user)
        program = self.metering(BACKEND, f"LD_PRELOAD={user}")
        self.assertEqual(program("fresh"), "10")
        said = compart("apply", program.pid, self.diff(needed, new))
        self.assertEqual("does not reach the calls inside the isolated copy of meter" in said, IS_ISOLATED)

    def test_a_hook_runs_there_too(self):
        program = self.metering()
        [start] = (
            each.split()[0] for each in self.passed("nm", OLD).stdout.splitlines() if each.endswith(" meter_add")
        )
        hook = self.write_patch(
            "hook", f"COMPART_PATCH_AT(0x{start}, [](compart::registers& cpu) {{ cpu.rsi += 1; }});", OLD
        )
        compart("apply", program.pid, hook)
        self.assertEqual((program("fresh"), program("crash"), program("fresh")), ("11", "-1", "11"))
        self.assertEqual(status(program.pid)["patches"][0]["calls"], 2)
        compart("revert", program.pid, "hook")
        self.assertEqual(program("fresh"), "10")


@unittest.skipIf(IS_ISOLATED, "gating by name needs pkey or mprotect")
class GatedByName(DiffCase):
    def test_it_keeps_the_librarys_state(self):
        sources = ["fixes.c", "namesakes.c"]
        old, new = (self.build(name, sources, f"-D{name}", is_library=True) for name in ("OLD", "FIXED"))
        program = self.start(old, "--gate", self.stripped(old).with_name("libfixed.so"))
        self.assertEqual((program("step"), program("compared")), ("1", "103"))
        compart("apply", program.pid, self.diff(old, new))
        self.assertEqual((program("step"), program("compared")), ("11", "205"))
        self.assertEqual(status(program.pid)["patches"][0]["library"], "fixed")
