"""The code in the docs compiles, and their links lead somewhere."""

import os
import re
import unittest
from pathlib import Path

from support.driving import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = [f"-I{ROOT / each}" for each in ("include", "wrappers", "tests", "examples/greeter")]


def blocks(page, language):
    return re.findall(rf"^```{re.escape(language)}\n(.*?)^```", page.read_text(), re.M | re.S)


def as_file(fragments):
    """Fragments that use a COMPART_ macro stand at global scope. Each of the others becomes a function."""
    includes = [each for fragment in fragments for each in re.findall(r"^#include.*\n", fragment, re.M)]
    bodies = [re.sub(r"^#include.*\n", "", each, flags=re.M) for each in fragments]
    return "".join(
        [*includes, '#include "tree/surroundings.hpp"\n']
        + [
            each if "COMPART_" in each else f"void fragment{index}() {{\n{each}}}\n"
            for index, each in enumerate(bodies)
        ]
    )


def compile_cpp(source):
    folders = FOLDERS + run("pkg-config", "--cflags", "libxml-2.0").stdout.split()
    is_patch = ["-DCOMPART_DETAIL_PATCH_FILE"] * ("<compart/patch.hpp>" in source)
    return run(
        os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", *folders, *is_patch, "-xc++", "-", input=source
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


class Docs(unittest.TestCase):
    def test_the_cpp_compiles(self):
        found = [each for page in PAGES for each in blocks(page, "cpp")]
        self.assertGreater(len(found), 10)
        patches = [each for each in found if "<compart/patch.hpp>" in each]
        for group in [[each for each in found if each not in patches], *([each] for each in patches)]:
            ended = compile_cpp(as_file(group))
            self.assertEqual(ended.returncode, 0, ended.stderr)

    def test_each_whole_program_compiles_alone(self):
        found = [each for page in PAGES for each in blocks(page, "c++")]
        self.assertNotEqual(found, [])
        for ended in map(compile_cpp, found):
            self.assertEqual(ended.returncode, 0, ended.stderr)
        for each in (each for page in PAGES for each in blocks(page, "c") if "int main" in each):
            ended = run(os.environ.get("CC", "cc"), "-fsyntax-only", *FOLDERS, "-xc", "-", input=each)
            self.assertEqual(ended.returncode, 0, ended.stderr)

    def test_the_tutorial_is_the_example_that_the_tests_run(self):
        example = (ROOT / "examples/sqlite/sqlite.hpp").read_text().partition("// clang-format off\n")[2]
        tutorial = "".join(blocks(ROOT / "docs/wrapping.md", "cpp")).partition("<compart/wrap.hpp>")[2]
        self.assertEqual(tutorial.split(), example.partition("// clang-format on")[0].split())

    def test_a_wrong_name_would_not(self):
        self.assertIn("safe_vectors", compile_cpp(as_file(["compart::safe_vectors<char> key;\n"])).stderr)

    def test_the_python_compiles(self):
        found = [compile(each, page, "exec") for page in PAGES for each in blocks(page, "python")]
        self.assertNotEqual(found, [])

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))
