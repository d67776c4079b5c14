"""Programs in C get the gates linked in, with no change to their sources."""

import re
import shutil
from pathlib import Path

from projects.common import ROOT, Project
from rig.build import BUILD
from rig.debian_builds import JOBS, call
from rig.web import Nginx
from support.driving import run

from .suite import Suite
from .transcripts import FILES, transcript

LEAKING = Path(__file__).with_name("leaking.c")
EXPORT = "-Wl,--export-dynamic-symbol=key_of_test"
KEY = "the program's ke"
STEPS = {
    "examples/zpipe.c": ["<text", "-d <output", "-d <text"],
    "examples/fitblk.c": ["4000 <text", "100000 <lines"],
    "examples/gun.c": ["<members.gz", "packed.gz", "<truncated.gz"],
    "examples/gzappend.c": ["packed.gz lines text", "truncated.gz lines"],
    "examples/gzjoin.c": ["packed.gz members.gz packed.gz", "packed.gz truncated.gz"],
    "examples/zran.c": ["packed.gz", "truncated.gz"],
    "test/minigzip.c": ["<text", "-d <output", "-d members.gz", "-d <corrupt.gz"],
}


class Linked(Suite, Project):
    def with_faulty_zlib(self, backend):
        source, folder = self.source("zlib"), self.folder / "faulty"
        if not folder.exists():
            folder.mkdir()
            options = ("-shared", "-fPIC", "-finstrument-functions", "-DHAVE_UNISTD_H", "-D_LARGEFILE64_SOURCE")
            names = f"-Wl,-soname,libz.so.1,--version-script={source}/zlib.map"
            self.compile("faulty/libz.so.1", *options, names, *source.glob("*.c"), LEAKING)
        return ["env", f"LD_LIBRARY_PATH={folder}", f"COMPART_BACKEND={backend}"]

    def each_backend(self, check):
        helpers = f"COMPART_HELPER_DIR={BUILD}/libexec/compart"
        self.on_each_backend(lambda prefix: check([*prefix[:2], helpers]))

    def check_examples(self, language, *settings):
        # minigzip defines its functions in the old style, which is not C++.
        examples = {file: steps for file, steps in STEPS.items() if language == "C" or "minigzip" not in file}
        lines = [
            "find_package(compart REQUIRED)",
            "find_package(ZLIB REQUIRED)",
            "add_definitions(-DTEST -w)",
            *settings,
        ]
        for file in examples:
            name, source = Path(file).stem, self.source("zlib") / file
            lines += [
                f'set_source_files_properties("{source}" "{LEAKING}" PROPERTIES LANGUAGE {language}',
                "  COMPILE_DEFINITIONS KEEPER)",
                f'add_executable(plain_{name} "{source}")\ntarget_link_libraries(plain_{name} ZLIB::ZLIB)',
                f'add_executable({name} "{source}" "{LEAKING}")\ntarget_link_libraries({name} ZLIB::ZLIB {EXPORT})',
                f"set_target_properties(plain_{name} PROPERTIES OUTPUT_NAME {name} RUNTIME_OUTPUT_DIRECTORY plain)",
                f"compart_protect({name} LIBRARIES zlib)",
            ]
        built = self.build("\n".join(lines), languages=language)
        for file, steps in examples.items():
            name = Path(file).stem
            with self.subTest(name):
                # Some print their own path.
                program = shutil.copy(built / "plain" / name, self.folder / name)
                expected = transcript(program, steps)
                self.assertEqual(expected[0][0], 0)
                shutil.copy(built / name, program)
                self.each_backend(
                    lambda gate, p=program, s=steps, e=expected: self.assertEqual(transcript(p, s, gate), e)
                )

                [(_, control, _)] = transcript(program, steps[:1], self.with_faulty_zlib("none"))
                self.assertIn(KEY.encode(), control)
                for each, content in FILES.items():
                    (self.folder / each).write_bytes(content)
                words = steps[0].partition("<")[0].split()
                ended = run(*self.with_faulty_zlib("auto"), program, *words, input=b"", text=False, cwd=self.folder)
                self.assertRegex(ended.stderr, rb"violation in zlib:\w+: read of SAFE")
                self.assertNotIn(KEY.encode(), ended.stderr)

    def test_zlibs_examples_as_c(self):
        self.check_examples("C")

    def test_zlibs_examples_as_cpp14(self):
        # They convert from void* without a cast.
        self.check_examples("CXX", "set(CMAKE_CXX_STANDARD 14)", "add_compile_options(-fpermissive)")

    def test_nginx_as_the_manual_builds_it(self):
        self.install()
        source = shutil.copytree(self.source("nginx"), self.folder / "nginx")
        (source / "protect.cpp").write_text("#include <compart/zlib.hpp>\n")
        self.compile("key.o", "-c", "-fPIC", "-DKEEPER", f"-I{self.prefix}/include", LEAKING)
        recipe = re.search(r"For nginx:\n\n```sh\n(.*?)\n```", (ROOT / "docs/building.md").read_text(), re.S)[1]
        recipe = recipe.replace("$PWD/protect.o", f"$PWD/protect.o {self.folder}/key.o {EXPORT}")
        more = " --with-http_ssl_module --without-http_rewrite_module"
        call("sh", "-ec", recipe + more, folder=source, variables={"PKG_CONFIG_PATH": f"{self.prefix}/share/pkgconfig"})
        call("make", JOBS, folder=source)

        def answers(prefix, program=source / "objs/nginx"):
            with Nginx() as server:
                server.command[0] = program or server.command[0]
                server.start(prefix)
                try:
                    return [server.ask(f"/{size}.txt")[2] for size in (1, 8, 64)], server.log
                except OSError:
                    return None, server.log

        expected, _ = answers([], None)
        self.assertEqual([each[:2] for each in expected], [b"\x1f\x8b"] * 3)
        self.each_backend(lambda prefix: self.assertEqual(answers(prefix)[0], expected))
        self.assertIn(KEY, answers(self.with_faulty_zlib("none"))[1])
        _, log = answers(self.with_faulty_zlib("auto"))
        self.assertRegex(log, r"violation in zlib:deflateInit2_: read of SAFE")
        self.assertNotIn(KEY, log)
