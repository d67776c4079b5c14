"""Drafts headers, and compiles the drafts."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from rig.build import BUILD, CLANGXX, COMPART
from support.driving import Case, run

ROOT = Path(__file__).parents[2]
FLAGS = ("-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include")
COMPILERS = ("g++", CLANGXX)


class Draft:
    def __init__(self, text):
        self.text = text
        self.descriptions = dict(re.findall(r"^COMPART_WRAP\w*\(\w+, (\w+), (.*)\);$", text, re.M))

    def remarks(self, function):
        """The comments between the function's declaration and its description."""
        return re.search(rf"^// .*\b{function}\(.*\n((?:// .*\n)*)", self.text, re.M)[1]


def compile_together(compiler, drafts):
    """In one go, since compart's own headers take most of the time."""
    if shutil.which(compiler) is None:
        raise unittest.SkipTest(f"{compiler} is not installed")
    source = "".join(f'#include "{each}"\n' for each in drafts)
    ended = run(compiler, *FLAGS, "-fsyntax-only", "-xc++", "-", input=source)
    if ended.returncode != 0:
        raise AssertionError(f"{compiler} does not compile the drafts:\n{ended.stderr[:5000]}")


def stub_library(path, functions):
    source = "".join(f"void {each}(void) {{}}\n" for each in functions)
    run("cc", "-shared", "-w", "-xc", "-", f"-Wl,-soname,{path.name}", "-o", path, input=source).check_returncode()
    return path


@unittest.skipUnless(any(BUILD.glob("libexec/compart/*/compart-wrap")), "libclang was not found for this build")
class Drafting(Case):
    def wrap(self, output, library, *words, **options):
        return self.passed(COMPART, "wrap", "--library", library, "-o", output, *words, **options)

    def build_preload(self, draft, preload):
        """What compart_add_preload does."""
        self.passed(
            *("c++", *FLAGS, "-shared", "-fPIC", "-fvisibility=hidden", "-DCOMPART_DETAIL_PRELOAD", "-xc++", "-"),
            *("-Wl,-Bsymbolic-functions,-z,now", "-lfmt", "-lgcc_s", "-lunwind", "-o", preload),
            input=f'#include <compart/run/preload.hpp>\n#include "{draft}"\n',
        )

    def installed(self, output, library, *words):
        """Drafts a header of the system's."""
        ended = run(COMPART, "wrap", "--library", library, "-o", output, *words)
        if "not here or on the include path" in ended.stderr or "no such library" in ended.stderr:
            self.skipTest(f"{words[0]} or {library} is not installed")
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return Draft(output.read_text())


class SmallHeaders(Drafting):
    """At the end, all the drafts of a class must compile."""

    @classmethod
    def setUpClass(cls):
        cls.kept_folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="compart-")))
        cls.drafts = []

    @classmethod
    def tearDownClass(cls):
        for compiler in COMPILERS:
            compile_together(compiler, cls.drafts)

    def draft(self, text, *flags, exports=(), hides=()):
        """Names start with t_, which stands for a prefix of this header's own."""
        prefix = f"mine{len(list(self.kept_folder.glob('*.h')))}_"
        header, output = (self.kept_folder / f"{prefix}{each}" for each in ("library.h", "draft.hpp"))
        header.write_text(re.sub(r"\bt_", prefix, text) + "\n")
        functions = {prefix + each for each in re.findall(r"\bt_(\w+)\(", text) if f"t_{each}" not in hides}
        library = stub_library(self.kept_folder / f"lib{prefix}.so.1", [*functions, *exports])
        self.summary = self.wrap(output, library, header, "--", *flags).stdout
        self.drafts.append(output)
        self.drafted = Draft(re.sub(rf"\b{prefix}", "t_", output.read_text()))

    def draft_c(self, text, *flags, **options):
        includes = "".join(f"#include <{each}.h>\n" for each in ("setjmp", "stdarg", "stdio", "sys/types"))
        self.draft(includes + text, *flags, **options)

    def assert_described(self, function, parameters, outcome=None):
        self.assertIn(function, self.drafted.descriptions, self.drafted.remarks(function))
        self.assertTrue(self.drafted.descriptions[function].startswith(f"{parameters}, "), self.drafted.text)
        if outcome is not None:
            self.assertEqual(self.drafted.descriptions[function], f"{parameters}, {outcome}")

    def assert_open(self, function, question):
        self.assertNotIn(function, self.drafted.descriptions)
        self.assertRegex(self.drafted.remarks(function), rf"// OPEN .*{re.escape(question)}")
