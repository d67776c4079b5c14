"""What the command makes of --gate, before any program starts."""

import os
import shutil
from pathlib import Path

from rig.build import BUILD, COMPART, system_zlib
from support.driving import Case, run

SHOWS_GATES = ("printenv", "COMPART_RUN_GATE")
GREETER_PRELOAD = BUILD / "tests/unmodified/greeter_preload.so"
PARSES = "int parse(void) { return 1; }"


class Building(Case):
    def compile(self, name, source, *flags):
        built = self.folder / name
        built.parent.mkdir(exist_ok=True)
        self.passed("cc", "-fPIC", "-xc", "-", "-xnone", *flags, "-o", built, input=source)
        return built

    def library(self, soname, source=PARSES, *flags):
        return self.compile(soname, source, "-shared", "-Xlinker", f"-soname={soname}", *flags)

    def program(self, source, *flags):
        return self.compile("program", source, "-Wl,--no-as-needed,-rpath,$ORIGIN", *flags)

    def system_library(self, name):
        return Path(self.passed("cc", f"-print-file-name={name}").stdout.strip())


class GateOption(Building):
    def start(self, *words, **variables):
        return run(COMPART, "run", *words, env={**os.environ, **variables})

    def gates(self, *values, options=(), command=SHOWS_GATES, **variables):
        ended = self.start(*options, *(f"--gate={each}" for each in values), "--", *command, **variables)
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return ended.stdout.strip()

    def assert_refused(self, value, reason, *options, command=("echo", "started"), **variables):
        with self.subTest(value=value):
            ended = self.start(*options, "--gate", value, "--", *command, **variables)
            self.assertEqual((ended.returncode, ended.stdout), (1, ""), ended.stderr)
            self.assertRegex(ended.stderr, r"\Acompart: cannot gate [^\n]*\n\Z")
            self.assertIn(reason, ended.stderr)

    def test_each_soname_is_passed_on_once(self):
        self.assertEqual(self.gates("libxml2.so.2", "liblzma.so.5", "libxml2.so.2"), "libxml2.so.2,liblzma.so.5")

    def test_the_gates_of_an_outer_run_stay(self):
        inner = (COMPART, "run", "--gate", "liblzma.so.5", "--", *SHOWS_GATES)
        self.assertEqual(self.gates("libxml2.so.2", command=inner), "libxml2.so.2,liblzma.so.5")

    def test_a_path_or_a_linkers_name_stands_for_the_soname(self):
        path = self.system_library("libxml2.so.2")
        for value in (path, path.resolve(), path.resolve().name, "-lxml2", "xml2", "libxml2", "libxml2.so"):
            self.assertEqual(self.gates(value), "libxml2.so.2", value)
        self.assertEqual(self.start("--gate", "-lxml2", "--", *SHOWS_GATES).stdout, "libxml2.so.2\n")

    def test_a_name_with_no_version_means_the_programs_own(self):
        older, _ = self.library("libparser.so.1"), self.library("libparser.so.2")
        source = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv("COMPART_RUN_GATE")); }'
        self.assertEqual(self.gates("-lparser", command=[self.program(source, older)]), "libparser.so.1")
        self.assert_refused("-lparser", 'Write "libparser.so.1" or "libparser.so.2"', LD_LIBRARY_PATH=self.folder)

    def test_a_wrong_version_gets_the_right_spelling(self):
        self.assert_refused("libxml2.so.99", 'Write "libxml2.so.2"')

    def test_a_library_that_is_not_found_is_refused(self):
        self.assert_refused("libno-such.so.1", "no such library")
        self.assert_refused(self.folder / "libno-such.so.1", "No such file")
        self.assert_refused("", "give a soname")
        self.assert_refused("libxml2.so.2,liblzma.so.5", "one --gate for each")

    def test_a_file_that_is_no_library_is_refused(self):
        library = system_zlib().read_bytes()
        files = {
            "it is empty": b"",
            "it is a text file": b"libz.so.1\n",
            "it is a linker script": b"GROUP ( libz.so.1 )\n",
            "it is not an ELF file": bytes(100),
            "it is truncated": library[: len(library) // 2],
            "it was built for another CPU": library[:18] + b"\xf3\0" + library[20:],
        }
        for reason, content in files.items():
            (self.folder / "libbad.so.1").write_bytes(content)
            self.assert_refused(self.folder / "libbad.so.1", reason)
            self.assert_refused("libbad.so.1", reason, LD_LIBRARY_PATH=self.folder)
        os.mkfifo(self.folder / "pipe")
        for each in (self.folder, self.folder / "pipe"):
            self.assert_refused(each, "it is not a regular file")
        self.assert_refused(self.system_library("libz.a"), "it is a static library")
        self.assert_refused(shutil.which("xmllint"), "it is not a shared library")
        self.assert_refused(self.compile("parser.o", PARSES, "-c"), "it is not a shared")
        self.assert_refused(self.library("libtable.so.1", "int table[4];"), "it exports no function")

    def test_what_compart_stands_on_is_refused(self):
        preload = next(BUILD.glob("libexec/compart/*/compart-preload.so"))
        allocator = self.library("liballocator.so.1", "void* malloc(unsigned long size) { return 0; }")
        libc = self.system_library("libc.so.6")
        for value in ("libc.so.6", "-lc", libc, "ld-linux-x86-64.so.2", "libgcc_s.so.1", preload, allocator):
            self.assert_refused(value, "compart itself stands on it")

    def test_openssl_is_either_in_safe_or_gated(self):
        self.assertEqual(self.gates("libcrypto.so.3"), "libcrypto.so.3")
        self.assert_refused("libcrypto.so.3", "Leave out one of the two", "--safe", "openssl")

    def test_a_program_that_exports_a_copy_is_refused(self):
        library = self.library("libparser.so.1")
        hidden = self.program(PARSES + "int main(void) {}")
        self.gates(library, command=[hidden])
        exporting = self.program(PARSES + "int main(void) {}", "-rdynamic")
        self.assert_refused(library, 'exports a copy of its functions, such as "parse"', command=[exporting])

    def test_so_is_one_that_a_launcher_starts(self):
        library = self.library("libparser.so.1")
        launcher = (COMPART, "run", "--gate", library, "--", "env")
        self.passed(*launcher, self.program(PARSES + "int main(void) {}"))
        exporting = self.program(PARSES + "int main(void) {}", "-rdynamic")
        ended = run(*launcher, exporting)
        self.assertEqual(ended.returncode, 1)
        self.assertRegex(ended.stderr, "parser:parse would go round the gate: .* has a copy of its own")
        self.passed(*launcher, f"COMPART_ALLOW_UNGATED={exporting.name}", exporting)

    def test_the_command_claims_no_runtime_although_it_reads_the_settings(self):
        self.assertIn("compart", self.passed("readelf", "--notes", GREETER_PRELOAD).stdout.split())
        self.assertNotIn("compart", self.passed("readelf", "--notes", COMPART).stdout.split())

    def test_a_setting_with_lib_in_its_name_is_pointed_out(self):
        ended = self.passed(
            "env", "COMPART_LIBXML2_BACKEND=none", COMPART, "run", "--gate", "libxml2.so.2", "--", "true"
        )
        self.assertIn("COMPART_LIBXML2_BACKEND has no effect", ended.stderr)

    def test_an_unknown_option_is_named(self):
        self.assertIn('no option "--backend"', run(COMPART, "run", "--backend", "process", "--", "true").stderr)

    def test_odd_names_stay_text(self):
        self.assert_refused("lib{}%s\n\x1b[2J.so", r'"lib{}%s\n\x1b[2J.so"')
        self.assert_refused(os.fsdecode(b"lib\xff.so"), r'"lib\xff.so"')
        self.assert_refused(self.library("liba,b.so.1"), "has a comma")

    def test_a_list_with_only_process_is_refused(self):
        advice = "only back end, since that needs a description of each function. Set COMPART_XML2_BACKEND=auto"
        self.assert_refused("libxml2.so.2", advice, COMPART_BACKEND="process")
        self.assert_refused("-lxml2", advice, COMPART_BACKEND=" Process, process")
        self.assert_refused("libxml2.so.2", advice, COMPART_XML2_BACKEND="process")
        odd = self.library("libmy-parser2.0.so.1")
        self.assert_refused(odd, "COMPART_MY_PARSER2_0_BACKEND=auto", COMPART_MY_PARSER2_0_BACKEND="process")

    def test_a_list_with_another_back_end_is_taken(self):
        for variables in (
            {"COMPART_BACKEND": "process,mprotect"},
            {"COMPART_BACKEND": "process", "COMPART_XML2_BACKEND": "auto"},
            {"COMPART_ZLIB_BACKEND": "process"},
        ):
            self.assertEqual(self.gates("libxml2.so.2", **variables), "libxml2.so.2")

    def test_a_library_with_a_wrapper_may_have_only_process(self):
        self.assertEqual(self.gates("-lz", COMPART_BACKEND="process"), "libz.so.1")
        greeter, preload = next(BUILD.glob("examples/**/libgreeter.so")), ("--preload", GREETER_PRELOAD)
        self.assert_refused(greeter, "process as its only back end", COMPART_BACKEND="process")
        self.assertEqual(self.gates(greeter, options=preload, COMPART_BACKEND="process"), "libgreeter.so")
        inner = (COMPART, "run", "--gate", greeter, "--", *SHOWS_GATES)
        self.assertEqual(self.gates(options=preload, command=inner, COMPART_BACKEND="process"), "libgreeter.so")
