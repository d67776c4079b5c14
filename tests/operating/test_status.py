"""The status is true of the process and all its workers."""

import os
import shutil
import signal
import time
from http.client import HTTPException

from rig.build import compart, protected, status, system_zlib
from rig.server import children_of, wait_until
from rig.web import Nginx
from support.driving import BACKEND, IS_ISOLATED

from .common import BAD, GOOD, HERE, Operating


class Status(Operating):
    def test_totals_outlast_the_workers(self):
        program = self.start()
        self.assertEqual((program("attack"), program("good")), ("0", "1"))
        for ending in (">exit", ">_exit", ">die"):
            worker = int(program("fork"))
            self.assertEqual([program(">attack") for _ in range(4)], ["0"] * 4)
            self.assertEqual(program(ending), "ended")
        program("fork")
        program(">good")
        shown = status(program.pid)
        # The one that was killed had no time to add its calls.
        self.assertEqual((shown["format"], shown["violations"], shown["totals"]["violations"]), (1, 1, 13))
        self.assertEqual(
            shown["totals"]["libraries"], [{"name": "zlib", "calls": 11, "violations": 13, "failed_calls": 13}]
        )
        last = shown["last_violations"][-1]
        self.assertEqual((last["pid"], last["library"], last["function"]), (worker, "zlib", "compress"))
        self.assertAlmostEqual(last["time"], time.time(), delta=600)
        self.assertRegex(
            compart("status", program.pid), rf"13 violations.*\n(.*\n){{9}}  \S+Z in process {worker}, zlib:compress: "
        )

    def test_nginxs_violations_add_up_across_a_reload(self):
        server = self.enterContext(Nginx())
        server.start(["env", "COMPART_ON_VIOLATION=fail", *protected(BACKEND, "--control")])
        compart("apply", server.pid, BAD)
        for expected in (4, 8, 12):
            for _ in range(4):
                self.assertRaises((OSError, HTTPException), server.ask, "/8.txt")
            # Not its helper, if it has one.
            old = {each["pid"] for each in status(server.pid)["workers"]}
            os.kill(server.pid, signal.SIGHUP)
            wait_until(lambda old=old: not old & set(children_of(server.pid)))
            shown = status(server.pid)
            self.assertEqual((shown["violations"], shown["totals"]["violations"]), (0, expected))
            self.assertEqual(shown["patches"][0]["total_calls"], expected)

    def test_a_worker_that_a_violation_ends_is_counted(self):
        program = self.start(mode="abort")
        program("fork")
        self.assertEqual(program(">attack"), "ended")
        totals = status(program.pid)["totals"]
        self.assertEqual((totals["violations"], totals["crashes"]), (1, 1))

    def test_the_calls_that_reach_a_patch_are_counted(self):
        program = self.start()
        (self.folder / "outer.py").write_text("import compart\n@compart.patch\ndef compress(next, *all): return 0\n")
        compart("apply", program.pid, GOOD)
        self.assertEqual(status(program.pid)["patches"][0]["calls"], 0)
        # An isolated copy is replaced after the attack.
        for each in ("good", "good", "attack", "good", "fork", ">good", ">good", ">exit"):
            program(each)
        compart("apply", program.pid, self.folder / "outer.py")
        program("good")
        counted = [(each["calls"], each["total_calls"]) for each in status(program.pid)["patches"]]
        self.assertEqual(counted, [(4, 6), (1, 1)])

    def test_it_names_the_file_and_its_build_and_sees_it_replaced(self):
        installed = self.folder / 'a "folder"\nof\033[31m libraries'
        installed.mkdir()
        file = shutil.copy(system_zlib(), installed / "libz.so.1.2.13")
        (installed / "libz.so.1").symlink_to(file.name)
        program = self.start(f"LD_LIBRARY_PATH={installed}")
        [zlib] = status(program.pid)["libraries"]
        self.assertEqual((zlib["path"], zlib["replaced_on_disk"]), (str(file), False))
        self.assertIn(zlib["build_id"], self.passed("readelf", "--notes", file).stdout.split())
        (installed / "libz.so.1").unlink()
        (installed / "libz.so.1").symlink_to(system_zlib())
        self.assertTrue(status(program.pid)["libraries"][0]["replaced_on_disk"])
        (installed / "libz.so.1").unlink()
        os.rename(shutil.copy(file, installed / "libz.so.1"), file)
        self.assertIn(
            '\\nof\\x1b[31m libraries/libz.so.1.2.13", which has since been REPLACED', compart("status", program.pid)
        )
        compart("upgrade", program.pid, "zlib", system_zlib())
        [zlib] = status(program.pid)["libraries"]
        self.assertEqual(
            (os.path.realpath(zlib["path"]), zlib["replaced_on_disk"]), (os.path.realpath(system_zlib()), False)
        )

    def test_a_backtrace_names_the_patch_and_what_addr2line_needs(self):
        program = self.start()
        compart("apply", program.pid, BAD)
        self.assertEqual(program("good"), "0")
        self.assertRegex(program.log, r"#0 +flawed::lookup\(int const volatile\*\)\S* \(bad\.so\+0x\w+\)")
        self.assertNotIn("/proc/", program.log)
        address = program.log.partition("(bad.so+")[2].partition(")")[0]
        self.assertRegex(self.passed("addr2line", "--exe", BAD, address).stdout, r"bad\.cpp:\d+")
        if not IS_ISOLATED:
            self.assertIn(f"({HERE.resolve()}/service+0x", program.log)
            self.assertNotIn("compart::detail::begin_call", program.log)
            self.assertIn(
                program.log.partition(") build ")[2].split()[0], self.passed("readelf", "--notes", BAD).stdout
            )
