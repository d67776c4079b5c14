"""CPython's tests of the process around it pass under compart run wherever they pass plain."""

import sys
from xml.etree import ElementTree

from rig.build import has_protection_keys, protected
from support.driving import Case, run


class CPython(Case):
    def passing(self, module, *around):
        report = self.folder / "report.xml"
        report.unlink(missing_ok=True)
        run(*around, sys.executable, "-B", "-m", "test", "--junit-xml", report, module, cwd=self.folder)
        cases = ElementTree.parse(report).iter("testcase")
        return {each.get("name") for each in cases if not {part.tag for part in each} & {"failure", "error", "skipped"}}

    def check(self, module):
        plain = self.passing(module)
        self.assertGreater(len(plain), 5)
        print(f"{len(plain)} pass plain", file=sys.stderr)
        for backend in ("pkey", "mprotect", "process"):
            with self.subTest(backend):
                if backend == "pkey" and not has_protection_keys():
                    self.skipTest("this CPU has no protection keys")
                self.assertEqual(plain - self.passing(module, *protected(backend)), set())

    def test_subprocess(self):
        self.check("test_subprocess")

    def test_signal(self):
        self.check("test_signal")

    def test_resource(self):
        self.check("test_resource")

    def test_faulthandler(self):
        self.check("test_faulthandler")
