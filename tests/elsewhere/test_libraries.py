"""Projects on systems that have other builds of the libraries."""

import os
from pathlib import Path

from projects.common import HERE, ROOT, STRICT, Project
from rig.build import COMPART

OTHERS = Path(os.environ.get("COMPART_OTHERS", "build/conda")).resolve()
APP = f'find_package(compart REQUIRED)\nadd_executable(app "{HERE}/keyed.c")\ncompart_protect(app LIBRARIES zlib)\n'


class Libraries(Project):
    def test_every_header_with_each_fmt(self):
        lines = f"""set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
            add_compile_options({" ".join(STRICT)})
            {APP}
            add_library(all_headers OBJECT "{HERE}/portable.cpp")
            target_link_libraries(all_headers compart::compart)"""
        for version in ("9.1", "10", "11", "12"):
            with self.subTest(version):
                app = self.build(lines, f"-Dfmt_ROOT={OTHERS}/fmt-{version}", languages="C CXX") / "app"
                self.assertIn(f"fmt-{version}/lib/libfmt.so", self.passed("ldd", app).stdout)
                self.assert_keeps_key(app, "zlib", "zlib:inflateReset")

    def test_minizip_ng_drops_only_its_wrapper(self):
        options = (f"-DMINIZIP_ROOT={OTHERS}/minizip-ng",)
        self.assertIn(
            "minizip is left out: it needs zlib's own minizip, not minizip-ng", self.configure(APP, *options).stderr
        )
        self.assert_keeps_key(self.build(APP, *options) / "app", "zlib", "zlib:inflateReset")
        # The preload library is the one part of compart's own that has every wrapper.
        ended = self.configure(f'add_subdirectory("{ROOT}" compart)', *options, "-DCOMPART_PROGRAMS=ON")
        self.assertEqual(ended.returncode, 0, ended.stderr)
        preloaded = next(self.folder.rglob("compart_preload_preload.cpp")).read_text()
        self.assertEqual(("zlib.hpp" in preloaded, "minizip.hpp" in preloaded), (True, False))

    def test_zlib_ng_linked(self):
        app = self.build(APP, f"-DZLIB_ROOT={OTHERS}/zlib-ng") / "app"
        self.assertIn("zlib-ng/lib/libz.so.1", self.passed("ldd", app).stdout)
        self.assert_keeps_key(app, "zlib", "zlib:inflateReset")

    def test_zlib_ng_gives_cpython_the_same_results(self):
        ng = ("env", f"LD_LIBRARY_PATH={OTHERS}/zlib-ng/lib")
        script = """if True:
            import gzip, hashlib, os, zlib
            text = open(os.__file__, "rb").read() * 30
            for level in range(10):
                packer = zlib.compressobj(level, zdict=text[:999])
                packed = packer.compress(text) + packer.copy().flush()
                assert zlib.decompressobj(zdict=text[:999]).decompress(packed) == text
                whole = gzip.compress(text, level, mtime=0)
                print(zlib.ZLIB_RUNTIME_VERSION, zlib.crc32(packed), hashlib.sha256(whole).hexdigest())"""
        expected = self.passed(*ng, "/usr/bin/python3", "-c", script).stdout
        self.assertIn("zlib-ng", expected)
        for backend in ("mprotect", "process"):
            (self.folder / "stats").unlink(missing_ok=True)
            ended = self.under(
                backend, *ng, COMPART, "run", "--stats", self.folder / "stats", "--", "/usr/bin/python3", "-c", script
            )
            self.assertEqual(ended.stdout, expected, ended.stderr)
            self.assertGreater(self.counts("zlib")[0]["calls"], 50)
