"""CPython's tests of the process around it, and of XML, pass under compart run wherever they pass plain."""

import sys
from xml.etree import ElementTree

from outside.suite import Suite
from support.driving import run


class CPython(Suite):
    def passing(self, module, *around):
        report = self.folder / "report.xml"
        report.unlink(missing_ok=True)
        ended = run(*around, sys.executable, "-B", "-m", "test", "--junit-xml", report, module, cwd=self.folder)
        self.assertTrue(report.exists(), ended.stdout + ended.stderr)
        cases = ElementTree.parse(report).iter("testcase")
        return {each.get("name") for each in cases if not {part.tag for part in each} & {"failure", "error", "skipped"}}

    def check(self, module, library=None):
        plain = self.passing(module)
        self.assertGreater(len(plain), 5)
        print(f"{len(plain)} pass plain", file=sys.stderr)

        def compare(gate):
            self.assertEqual(plain - self.passing(module, *gate), set())
            if library:
                # A Python with its own copy of the library would pass without the gate.
                self.assertGreater(self.take_calls(library), len(plain))

        self.on_each_backend(compare, counting=library is not None)

    def test_subprocess(self):
        self.check("test_subprocess")

    def test_signal(self):
        self.check("test_signal")

    def test_resource(self):
        self.check("test_resource")

    def test_faulthandler(self):
        self.check("test_faulthandler")

    def test_pyexpat(self):
        self.check("test_pyexpat", "expat")

    def test_xml_etree(self):
        self.check("test_xml_etree", "expat")

    def test_xml_etree_c(self):
        self.check("test_xml_etree_c", "expat")
