"""compart_protect, and the same recipe for Make and Meson, as docs/building.md has them."""

import os
import re
import shutil

from rig.build import COMPART
from support.driving import run

from .common import CXX, HERE, ROOT, STRICT, Project

FIND = "find_package(compart REQUIRED)\n"
APP = f'add_executable(app "{HERE}/keyed.c")\n'


def from_manual(language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / "docs/building.md").read_text(), re.M | re.S)[1]


class Protect(Project):
    def test_a_project_in_c_with_a_library_by_name(self):
        inner = f"""{FIND}{APP}find_package(LibXml2 REQUIRED)
            target_link_libraries(app LibXml2::LibXml2)
            target_compile_definitions(app PRIVATE WITH_XML)
            compart_protect(app LIBRARIES zlib GATE libxml2.so.2 libz.so.1)"""
        self.write("inner/CMakeLists.txt", inner)
        app = self.build(f"add_compile_options(-std=c99 {' '.join(STRICT)})\nadd_subdirectory(inner)") / "inner/app"
        self.assert_keeps_key(app, "zlib", "zlib:inflateReset")
        self.assert_keeps_key(app, "xml", "xml2:xmlStrlen")
        self.assertEqual(self.under("mprotect", COMPART, "run", "--control", "--", app, "no").stdout, "mprotect\n")

    def test_a_project_in_older_cpp_keeps_its_standard_and_adds_its_own_header(self):
        self.write("app.cpp", f'static_assert(__cplusplus == 201103L, "");\n#include "{HERE}/keyed.c"\n')
        self.write("settings.hpp", "COMPART_SETTINGS(.forbid_weakening = true);\n")
        app = self.build(
            f"""set(CMAKE_CXX_STANDARD 11)
            add_compile_options(-fno-exceptions -fno-rtti -fvisibility=hidden {" ".join(STRICT)})
            add_subdirectory("{ROOT}" compart)
            add_executable(app app.cpp)
            compart_protect(app LIBRARIES zlib HEADERS settings.hpp)""",
            languages="CXX",
        )
        self.assertIn("violation in zlib:inflateReset: read of SAFE", run(app / "app", "zlib").stderr)
        self.assertIn("this program forbids that", self.under("none", app / "app", "zlib").stderr)

    def test_a_mistake_stops_cmake_and_says_what_to_write(self):
        for call, reason in (
            ("app zlib", "Write compart_protect(target LIBRARIES"),
            ("nothing LIBRARIES zlib", "after the target is added"),
            ("app LIBRARIES xml2", 'no wrapper named "xml2". There are zlib, zstd,'),
            ("app GATE xml2", "GATE takes sonames"),
            ("part LIBRARIES zlib", "Call it for the target that links part"),
            ("app LIBRARIES zlib)\ncompart_protect(app LIBRARIES png", "in one call"),
        ):
            with self.subTest(call):
                self.assert_stops(reason, f'{FIND}{APP}add_library(part "{HERE}/keyed.c")\ncompart_protect({call})')

    def test_inside_a_function_it_needs_cpp_to_be_enabled(self):
        lines = f"{FIND}{APP}function(theirs)\ncompart_protect(app LIBRARIES zlib)\nendfunction()\ntheirs()"
        self.assert_stops("Add CXX to the languages in project()", lines)
        self.assertEqual(self.configure(lines, languages="C CXX").returncode, 0)

    def test_a_project_that_lists_what_its_library_links_sees_no_more(self):
        lines = f"""{FIND}add_library(part SHARED "{HERE}/keyed.c")
            target_link_libraries(part PRIVATE z)
            compart_protect(part LIBRARIES zlib)
            get_target_property(linked part LINK_LIBRARIES)
            message("It links ${{linked}}.")"""
        self.assertIn("It links z.", self.configure(lines).stderr)
        self.assertIn(
            "part_compart.cpp.o", self.passed("ninja", "-C", self.folder / "build", "-t", "query", "libpart.so").stdout
        )

    def test_a_project_in_c_that_embeds_compart(self):
        app = self.build(f'add_subdirectory("{ROOT}" compart)\n{APP}compart_protect(app LIBRARIES zlib)') / "app"
        self.assert_keeps_key(app, "zlib", "zlib:inflateReset")

    def test_a_library_that_cannot_be_wrapped_drops_only_its_wrapper(self):
        ended = self.configure(f"{FIND}{APP}compart_protect(app LIBRARIES zlib)", "-DCMAKE_C_FLAGS=-DXML_UNICODE")
        self.assertEqual(ended.returncode, 0, ended.stderr)
        self.assertIn(
            "the wrapper for expat is left out: it needs expat 2.2 or later, without XML_UNICODE", ended.stderr
        )
        asking = f"{FIND}{APP}compart_protect(app LIBRARIES expat)"
        self.assert_stops("the wrapper for expat cannot be used: it needs", asking, "-DCMAKE_C_FLAGS=-DXML_UNICODE")

    def prepare_recipe(self):
        self.install()
        shutil.copy(HERE / "keyed.c", self.folder / "main.c")
        self.write("protect.cpp", from_manual("cpp"))
        return {**os.environ, "PKG_CONFIG_PATH": f"{self.prefix}/share/pkgconfig"}

    def test_the_recipe_for_make(self):
        variables = self.prepare_recipe()
        self.write("Makefile", from_manual("make"))
        self.passed("make", cwd=self.folder, env=variables)
        self.assert_keeps_key(self.folder / "app", "zlib", "zlib:inflateReset")

        # With a static copy on the link line too, the system's would be used in its place.
        libraries = self.passed("pkg-config", "--libs", "compart-zlib", env=variables).stdout.split()
        self.passed(CXX, "main.o", "protect.o", "-l:libz.a", *libraries, "-o", "pinned", cwd=self.folder)
        self.assertIn("from a static or vendored copy", run(self.folder / "pinned", "no").stderr)

    def test_the_recipe_for_meson(self):
        variables = self.prepare_recipe()
        self.write("meson.build", from_manual("meson"))
        self.passed("meson", "setup", "build", cwd=self.folder, env=variables)
        self.passed("ninja", "-C", self.folder / "build")
        self.assert_keeps_key(self.folder / "build/app", "zlib", "zlib:inflateReset")
