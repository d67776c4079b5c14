"""A layout's number stands for one set of shared structures."""

import re
import shutil

from layout.records import HERE, ROOT, layout_number, objection, structures_of, write_record
from layout.structures import describe
from support.driving import Case

SAMPLE = """
namespace other { template <class T> struct box { void* hidden; }; }
namespace compart::detail {
enum class colour : char { red, green };
struct far { int first, second; char text[7]; unsigned bits : 3; colour shade; };
struct boxed { int inner; };
struct argument { short given; };
struct base { virtual void open(argument*); virtual void close(); };
struct derived : base { long added; };
struct unreachable { int alone; };
struct near { far* next; other::box<boxed> held; int (*callback)(base&); };
struct layout_roots { near* start; };
namespace wire { inline constexpr int descriptor = 3; struct message { long word; }; }
}
"""
CHANGES = [
    ("int first, second;", "int second, first;"),
    ("int first, second;", "int first; unsigned second;"),
    ("text[7]", "text[8]"),
    ("bits : 3", "bits : 4"),
    ("red, green", "red, blue, green"),
    ("struct far", "struct alignas(64) far"),
    ("int inner", "long inner"),
    ("short given", "int given"),
    ("virtual void open(argument*); virtual void close();", "virtual void close(); virtual void open(argument*);"),
    ("long added", "long added, more"),
    ("(base&)", "(base&, int)"),
    ("descriptor = 3", "descriptor = 4"),
    ("long word", "int word"),
]


class ThisTree(Case):
    @classmethod
    def setUpClass(cls):
        cls.number, cls.structures = layout_number(ROOT), structures_of(ROOT)

    def test_the_shared_structures_are_those_of_the_layouts_number(self):
        problem = objection(self.number, self.structures)
        self.assertTrue(problem == "", problem)

    def test_a_changed_structure_needs_a_new_number(self):
        for part in ("include", "src"):
            shutil.copytree(ROOT / part, self.folder / part)
        for header in (self.folder / "include").rglob("*.hpp"):
            grown = re.sub(r"(\bthread_slot \{(.*\n)+?)\};", r"\1  char intruder;\n};", header.read_text())
            header.write_text(grown)
        changed = structures_of(self.folder)
        self.assertEqual(write_record(self.number, self.structures, False, self.folder), "")
        for problem in (
            objection(self.number, changed, self.folder),
            write_record(self.number, changed, False, self.folder),
        ):
            self.assertRegex(problem, r"(?s)\+  \d+ intruder: char\n.*Raise the number")
        self.assertEqual(objection(self.number, self.structures, self.folder), "")
        self.assertIn("has no record", objection(self.number + 1, changed, self.folder))
        self.assertEqual(write_record(self.number + 1, changed, False, self.folder), "")
        self.assertEqual(objection(self.number + 1, changed, self.folder), "")

    def test_no_structure_hides_behind_a_declaration(self):
        hidden = re.findall(r"^(.*): only declared", self.structures, re.M)
        self.assertEqual(hidden, [], "include their headers in tests/layout/roots.cpp")

    def test_each_function_of_a_plug_in_is_a_root(self):
        sources = "".join(each.read_text() for part in ("include", "src") for each in (ROOT / part).rglob("*.[ch]pp"))
        names = set(re.findall(r'plug_in_function[^(;]*\(\s*"[^"]+",\s*"(\w+)"', sources))
        self.assertNotEqual(names, set())
        self.assertEqual(names - set(re.findall(r"\w+", (HERE / "roots.cpp").read_text())), set())


class Search(Case):
    def described(self, before="", after=""):
        self.assertIn(before, SAMPLE)
        (self.folder / "sample.cpp").write_text(SAMPLE.replace(before, after))
        return describe(self.folder / "sample.cpp", [])

    def test_each_kind_of_change_is_seen(self):
        unchanged = self.described()
        for before, after in CHANGES:
            with self.subTest(after):
                self.assertNotEqual(self.described(before, after), unchanged)

    def test_what_is_not_shared_may_change(self):
        unchanged = self.described()
        self.assertEqual(self.described("int alone", "long alone"), unchanged)
        self.assertEqual(self.described("short given;", "short given; int method();"), unchanged)
