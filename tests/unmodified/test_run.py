import re
import shutil
import signal
import subprocess
import sys

from rig.build import BUILD, COMPART, protected
from support.driving import BACKEND, Case, run

HERE = BUILD / "tests/unmodified"
RUN = protected(BACKEND)


class Run(Case):
    def test_status_signals_and_streams_are_the_programs_own(self):
        ended = run(*RUN, "sh", "-c", 'cat; echo "$0" >&2; exit 7', "[a, b] --help", input="text")
        self.assertEqual((ended.returncode, ended.stdout, ended.stderr), (7, "text", "[a, b] --help\n"))
        for each in (signal.SIGTERM, signal.SIGSEGV):
            self.assertEqual(run(*RUN, "sh", "-c", f"ulimit -c 0; kill -{each:d} $$").returncode, -each)
        self.assertEqual(self.passed(*RUN, "ls", "/proc/self/fd").stdout, self.passed("ls", "/proc/self/fd").stdout)

    def test_a_program_may_use_names_that_the_c_library_has_too(self):
        expected = self.passed(HERE / "namesakes").stdout
        for backend in (BACKEND, "process"):
            self.assertEqual(self.passed(*protected(backend), HERE / "namesakes").stdout, expected)

    def test_an_unused_library_is_not_loaded(self):
        maps = self.passed(*RUN, "cat", "/proc/self/maps").stdout
        self.assertIn("compart-preload.so", maps)
        self.assertNotRegex(maps, r"lib(m|z|zstd|png16|expat|minizip|crypto|sodium|stdc\+\+)\.so")

    def test_a_program_keeps_the_ceil_of_libm(self):
        [library] = BUILD.glob("libexec/compart/*/compart-preload.so")
        self.assertNotRegex(self.passed("nm", "--dynamic", library).stdout, r"\bceil\b")

    def test_only_the_descriptions_in_use_take_memory_and_none_can_be_written(self):
        [library] = BUILD.glob("libexec/compart/*/compart-preload.so")
        if ".deferred.zlib" not in self.passed("readelf", "--sections", "--wide", library).stdout:
            self.skipTest("this linker cannot defer relocations")

        def kibibytes(modules, rights, figure):
            script = f"import {modules}; print(open('/proc/self/smaps').read())"
            maps = self.passed(*RUN, sys.executable, "-c", script).stdout
            return sum(map(int, re.findall(rf" {rights} .*compart-preload.so\n(?:.*\n)*?{figure}: +(\d+)", maps)))

        usual, with_lzma = (kibibytes(each, "r--p", "Anonymous") for each in ("sys", "lzma"))
        self.assertLess(usual, 400)
        self.assertGreater(with_lzma, usual + 100)
        self.assertLess(kibibytes("lzma", "rw-p", "Size"), 64)

    def test_a_library_in_a_helper_counts_all_cores_on_a_busy_machine(self):
        for _ in range(4):
            self.addCleanup(self.enterContext(subprocess.Popen(["sh", "-c", "while :; do :; done"])).kill)
        script = "import ctypes; f = ctypes.CDLL('liblzma.so.5').lzma_cputhreads; print({f() for _ in range(20_000)})"
        words = (sys.executable, "-c", script)
        self.assertEqual(self.passed(*protected("process"), *words).stdout, self.passed(*words).stdout)

    def test_liblzma_is_gated_only_once_the_program_itself_has_it(self):
        gate = protected(BACKEND, "--stats", self.folder / "stats")
        self.passed(*gate, "true")
        self.assertEqual(self.counts("lzma"), [])
        self.passed(*gate, sys.executable, "-c", "import ctypes; ctypes.CDLL('liblzma.so.5').lzma_version_number()")
        self.assertEqual(self.counts("lzma")[0]["calls"], 1)

    def test_a_library_that_is_loaded_later_and_looked_up_is_gated(self):
        script = "import ctypes; f = ctypes.CDLL('libzstd.so.1').ZSTD_compressBound; print(sum(f(0) for _ in range(9)))"
        ended = self.passed(*protected(BACKEND, "--stats", self.folder / "stats"), sys.executable, "-c", script)
        self.assertEqual(ended.stdout, self.passed(sys.executable, "-c", script).stdout)
        self.assertEqual(self.counts("zstd")[0]["calls"], 9)

    def test_a_function_with_no_description_is_gated_when_it_is_looked_up(self):
        script = "import ctypes; print(ctypes.CDLL('libzstd.so.1').ZSTD_checkCParams(*[0] * 12) != 0)"
        ended = self.passed(*protected(BACKEND, "--stats", self.folder / "stats"), sys.executable, "-c", script)
        self.assertEqual(ended.stdout, self.passed(sys.executable, "-c", script).stdout)
        self.assertEqual(self.counts("zstd")[0]["calls"], 1)

    def test_a_users_own_wrapper(self):
        spaced = self.folder / "a folder/greeter_preload.so"
        spaced.parent.mkdir()
        shutil.copy(HERE / spaced.name, spaced)
        for backend in (BACKEND, "process"):
            self.passed(*protected(backend, "--preload", spaced, "--stats", self.folder / "stats"), HERE / "greeted")
            self.assertEqual((self.counts("greeter")[-1]["calls"], self.counts("greeter")[-1]["backend"]), (1, backend))

    def test_what_cannot_be_protected_is_not_started(self):
        setuid, script = self.folder / "setuid", self.folder / "script"
        shutil.copy("/bin/echo", setuid)
        setuid.chmod(0o4755)
        script.write_text(f"#!{HERE}/static_program\n")
        script.chmod(0o755)
        self.refused("is linked statically", "run", "--", HERE / "static_program")
        self.refused("is linked statically", "run", "--", script)
        self.refused("is setuid", "run", "--", setuid)
        self.refused('no program "no-such"', "run", "--", "no-such")
        self.refused("not built by compart_add_preload", "run", "--preload", HERE / "imports.so", "--", "echo")
        self.refused("cannot write", "run", "--stats", self.folder / "no/stats", "--", "echo")
        ended = run(*protected("sandbox"), "echo", "started")
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))

    def test_an_unprotected_child_is_named(self):
        self.assertIn("is linked statically", run(*RUN, "sh", "-c", HERE / "static_program").stderr)
        self.assertIn("without compart in LD_PRELOAD", run(*RUN, "env", "-i", "/bin/true").stderr)
        self.assertEqual(run(*RUN, "sh", "-c", "/bin/true").stderr, "")

    def test_a_program_with_no_openssl_is_told_so(self):
        self.assertIn("has no shared OpenSSL", self.passed(*protected(BACKEND, "--safe", "openssl"), "true").stderr)

    def test_a_program_that_has_the_wrappers_built_in(self):
        names = ("callers", "libplain_module.so", "libplugin.so")
        self.passed(*RUN, *(BUILD / "tests/programs" / each for each in names))

    def test_wrong_usage(self):
        for words in ([], ["true"], ["--"], ["--log-only", "--", "true"], ["--safe", "gnutls", "--", "true"]):
            self.assertEqual(run(COMPART, "run", *words).returncode, 2, words)
