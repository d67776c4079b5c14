"""A project with a zlib of its own does not get the system's in silence."""

import shutil
from pathlib import Path

from rig.build import system_zlib

from .common import HERE, Project

APP = f'find_package(compart REQUIRED)\nadd_executable(app "{HERE}/keyed.c")\n'
PROTECT = "compart_protect(app LIBRARIES zlib)\n"
REASON = "this project has its own static zlib"


class Pinned(Project):
    def package(self, *files):
        """A prefix such as a package manager makes."""
        folder = self.folder / "pinned"
        shutil.rmtree(folder, ignore_errors=True)
        for kind, names, source in (
            ("lib", files, system_zlib().parent),
            ("include", ("zlib.h", "zconf.h"), Path("/usr/include")),
        ):
            (folder / kind).mkdir(parents=True)
            for name in names:
                shutil.copy(source / name, folder / kind)
        return folder

    def assert_passes(self, lines, *options):
        ended = self.configure(lines, *options)
        self.assertEqual(ended.returncode, 0, ended.stderr)

    def test_an_archive_from_a_package_manager(self):
        folder = self.package("libz.a")
        for variable in ("CMAKE_PREFIX_PATH", "ZLIB_ROOT"):
            with self.subTest(variable):
                self.assert_stops(f"{REASON} ({folder}/lib/libz.a)", APP + PROTECT, f"-D{variable}={folder}")
        option = f"-DCMAKE_PREFIX_PATH={folder}"
        self.assert_stops(REASON, f"{APP}target_link_libraries(app PRIVATE compart::zlib)", option)
        self.assert_passes(APP + PROTECT, option, "-DCOMPART_USE_SYSTEM_LIBRARIES=zlib")
        self.assert_passes(f"{APP}compart_protect(app LIBRARIES expat)", option)

    def test_one_that_another_directory_finds(self):
        self.write("inner/CMakeLists.txt", f"find_package(ZLIB)\n{APP}target_link_libraries(app ZLIB::ZLIB)\n{PROTECT}")
        self.assert_stops(REASON, "add_subdirectory(inner)", f"-DZLIB_LIBRARY={self.package('libz.a')}/lib/libz.a")

    def test_a_subproject_must_be_linked_as_its_shared_target(self):
        self.write("z.c", "int z;")
        start = f"add_library(zlibstatic STATIC z.c)\nadd_library(zlib SHARED z.c)\nadd_library(part STATIC z.c)\n{APP}"
        through_part = "target_link_libraries(app part)\ntarget_link_libraries(part PRIVATE {})\n"
        self.assert_stops(f"{REASON} (zlibstatic)", start + PROTECT + through_part.format("zlibstatic"))
        self.assert_stops(f"{REASON} (zlibstatic)", start + PROTECT)
        self.assert_passes(start + PROTECT + through_part.format("zlib"))

    def test_a_shared_one_is_the_one_that_is_gated(self):
        folder = self.package("libz.a", "libz.so", "libz.so.1")
        app = self.build(APP + PROTECT, f"-DZLIB_ROOT={folder}") / "app"
        self.assertIn(f"{folder}/lib/libz.so.1", self.passed("ldd", app).stdout)
        self.assert_keeps_key(app, "zlib", "zlib:inflateReset")
