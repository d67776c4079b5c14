"""compart doctor PROGRAM, on Debian's programs and on small ones that have one trait each."""

import itertools
import os
import re
import shutil
from pathlib import Path

from elftools.elf.elffile import ELFFile
from rig.build import BUILD, COMPART, jpeg_soname, protected, system_zlib
from support.driving import run
from unmodified.test_gate_option import GREETER_PRELOAD, PARSES, Building

ROOT = Path(__file__).parents[2]
PROGRAMS = BUILD / "tests/programs"
SHIPPED_PRELOAD = next(BUILD.glob("libexec/compart/*/compart-preload.so"))
PROTECTING = ["pkey", "mprotect", "sealed", "process"]
ISOLATING = ["sealed", "process"]
MAIN = "int main(void) {}"
OWN_CRC = "unsigned long crc32(void) { return 0; }"


def dynamic_functions(path, defined):
    with open(path, "rb") as file:
        return {
            each.name
            for each in ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            if each["st_info"]["type"] == "STT_FUNC" and (each["st_shndx"] != "SHN_UNDEF") == defined
        }


class Report:
    def __init__(self, ended):
        self.status, self.text = ended.returncode, ended.stdout
        self.verdict = self.text.splitlines()[-1]
        self.gated = dict(self.rows("Gated"))
        self.copies = self.rows("Not protected")
        self.parsers = dict(self.rows("Other parsers that --gate could take"))

    def rows(self, heading):
        lines = re.search(rf"^{heading}:.*\n((?:  .*\n)*)", self.text, re.M)[1].splitlines()
        return [tuple(re.split(r"  +", each.strip(), maxsplit=1)) for each in lines]

    def refusing(self, what, reason=""):
        """The back ends that would refuse "the start" or "a call" for this reason."""
        rows = self.rows("Refused, by back end")
        return [backend for backend, text in rows if text.startswith(what) and reason in text]


class Doctor(Building):
    def doctor(self, *words, status=0, **variables):
        ended = run(COMPART, "doctor", *words, env={**os.environ, "COMPART_BACKEND": "mprotect", **variables})
        self.assertEqual((ended.returncode, ended.stderr), (status, ""), ended.stdout)
        report = Report(ended)
        self.assertIn("would refuse to start it" if status else "would start it", report.verdict)
        return report

    def library_that_declares(self, declaration):
        source = f"#include <compart/wrap.hpp>\n{declaration};"
        built, flags = self.folder / "libdeclaring.so", ("-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/include")
        self.passed("c++", *flags, "-xc++", "-", "-lfmt", "-lunwind", "-o", built, input=source)
        return built


class RealPrograms(Doctor):
    def test_a_wrapped_library_is_described_and_the_other_parsers_are_offered(self):
        report = self.doctor("xmllint")
        self.assertRegex(report.gated["libz.so.1"], r"\Aas zlib, under mprotect: described, \d+ of its")
        self.assertEqual(report.parsers["libxml2.so.2"], "XML and HTML")
        self.assertEqual((report.copies, report.refusing("the start"), report.refusing("a call")), ([], [], []))

    def test_what_gate_names_is_gated_by_name(self):
        report = self.doctor("--gate", "-lxml2", "--gate", "libz.so.1", "xmllint")
        exports = dynamic_functions(self.system_library("libxml2.so.2"), True)
        imports = exports & dynamic_functions(shutil.which("xmllint"), False)
        self.assertEqual(
            report.gated["libxml2.so.2"],
            f"as xml2, under mprotect: by name, {len(imports)} of its {len(exports)} functions imported",
        )
        self.assertIn("as zlib, under mprotect: described", report.gated["libz.so.1"])
        self.assertNotIn("libxml2.so.2", report.parsers)
        self.assertEqual(report.refusing("the start"), ISOLATING)

    def test_every_library_that_the_loader_finds_is_seen(self):
        wrapped = {
            "libz.so.1",
            "libzstd.so.1",
            "libpng16.so.16",
            "libexpat.so.1",
            "liblzma.so.5",
            jpeg_soname(),
            "libwebp.so.7",
        }
        wrapped |= {"libbrotlidec.so.1", "libbrotlienc.so.1"}
        for program, parser in (("gm", "libtiff.so"), ("ffmpeg", "libavcodec.so"), ("pdftoppm", "libpoppler.so")):
            with self.subTest(program):
                loaded = set(re.findall(r"^\t(\S+) =>", self.passed("ldd", shutil.which(program)).stdout, re.M))
                report = self.doctor(program)
                self.assertEqual(set(report.gated), loaded & wrapped)
                self.assertLess(set(report.parsers), loaded)
                self.assertIn(parser, " ".join(report.parsers))
                self.assertEqual(report.copies, [])

    def test_each_parser_that_is_offered_is_taken(self):
        offered = self.doctor("gm").parsers
        report = self.doctor(*(f"--gate={each}" for each in offered), "gm")
        self.assertEqual(report.parsers, {})
        self.assertEqual({soname for soname, how in report.gated.items() if ": by name" in how}, set(offered))

    def test_static_copies_in_stripped_programs_are_named(self):
        for program, library in (("gzip", "gzip's inflate"), ("zstd", "zstd")):
            self.assertEqual(self.doctor(program).copies, [(library, f"a static copy in {shutil.which(program)}")])
        self.assertIn("with no library behind a gate", self.doctor("gzip").verdict)
        self.assertEqual(self.doctor(COMPART).copies, [])

    def test_nodes_own_zlib_stops_it_only_where_more_was_asked_for(self):
        node = shutil.which("node")
        if "inflate" not in dynamic_functions(node, True):
            self.skipTest("this build of node links to the shared zlib")
        report = self.doctor("node")
        self.assertIn(f"a copy in {node}, which exports adler32 and", dict(report.copies)["zlib"])
        self.assertIn("llhttp", dict(report.copies))
        self.assertEqual(report.refusing("the start", "zlib"), ISOLATING)
        self.assertEqual(set(report.refusing("the start")), set(ISOLATING))
        self.doctor("node", status=1, COMPART_BACKEND="process")
        self.doctor("--gate", "libz.so.1", "node", status=1)

    def test_what_a_gate_cannot_see_is_said(self):
        plain = self.doctor("--gate", "liblcms2.so.2", "pdftoppm").text
        self.assertIn("  C++ virtual calls\n  calls through function pointers that a library handed out\n", plain)
        self.assertIn("C++ virtual calls, as into libpoppler.so", self.doctor("--gate", "-lpoppler", "pdftoppm").text)


class Wrappers(Doctor):
    def importing(self, functions, library):
        declarations = "".join(f"void {each}(void);" for each in functions)
        return self.program(f"{declarations} void (*table[])(void) = {{{','.join(functions)}}}; {MAIN}", library)

    def test_what_is_described_is_what_the_preload_library_has_gates_for(self):
        exports = dynamic_functions(self.system_library("libzstd.so.1"), True)
        undescribed = exports - dynamic_functions(SHIPPED_PRELOAD, True)
        how = self.doctor(self.importing(exports, "-lzstd")).gated["libzstd.so.1"]
        self.assertIn(f"described, {len(exports)} of its {len(exports)} functions imported", how)
        self.assertEqual(set(re.findall(r"\w+", how.partition("description: ")[2])), undescribed)

    def test_an_undescribed_import_is_refused_at_the_call_under_process_only(self):
        newer = self.library("libz.so.1", OWN_CRC + "void deflateNewer(void) {} void deflateUnused(void) {}")
        program = self.importing(["crc32", "deflateNewer"], newer)
        report = self.doctor(program)
        self.assertRegex(report.gated["libz.so.1"], "by name, for want of a description: deflateNewer$")
        self.assertEqual((report.refusing("a call", "deflateNewer"), report.refusing("the start")), (ISOLATING, []))
        self.assertNotIn("refuse", report.verdict)
        for variables in ({"COMPART_ZLIB_BACKEND": "process"}, {"COMPART_ZLIB_HARDEN": self.folder}):
            self.assertIn("and refuse the calls", self.doctor(program, **variables).verdict)

    def test_a_preload_file_describes_its_library_even_when_stripped(self):
        greeted, stripped = BUILD / "tests/unmodified/greeted", self.folder / "stripped.so"
        self.passed("strip", "-o", stripped, GREETER_PRELOAD)
        self.assertEqual(self.doctor(greeted).gated, {})
        for each in (GREETER_PRELOAD, stripped):
            report = self.doctor("--preload", each, "--gate", "libgreeter.so", greeted, COMPART_BACKEND="process")
            self.assertIn("as greeter, under process: described, 1 of", report.gated["libgreeter.so"])

    def test_a_linked_library_with_no_descriptions_is_gated_by_name(self):
        program = BUILD / "tests/named/pried_and_gating"
        self.assertEqual(self.doctor(program.with_name("pried")).gated, {})
        self.assertIn("as prying, under mprotect: by name", self.doctor(program).gated["libprying.so.1"])
        self.doctor(program, status=1, COMPART_BACKEND="process")

    def test_each_library_has_its_own_back_end(self):
        gates = ("--gate", "libxml2.so.2", "--gate", "liblzma.so.5", "xmllint")
        report = self.doctor(*gates, COMPART_BACKEND="process,mprotect", COMPART_LZMA_BACKEND="none")
        backends = {soname: re.search(r"under (\w+)", how)[1] for soname, how in report.gated.items()}
        self.assertEqual(backends, {"libxml2.so.2": "mprotect", "libz.so.1": "process", "liblzma.so.5": "none"})
        self.assertIn("with 2 libraries behind a gate", report.verdict)

    def test_a_gated_library_that_the_program_lacks_does_not_count(self):
        report = self.doctor("--gate", "libxml2.so.2", "gzip")
        self.assertIn("if the program loads it later", report.gated["libxml2.so.2"])
        self.assertIn("with no library behind a gate", report.verdict)


class Copies(Doctor):
    def test_a_hidden_static_zlib_is_named_and_stops_nothing(self):
        for function in ("inflate", "deflate"):
            source = f"int {function}(void); int main(void) {{ return {function}(); }}"
            program = self.program(source, "-s", self.system_library("libz.a"))
            report = self.doctor(program, COMPART_BACKEND="process")
            self.assertEqual(report.copies, [("zlib", f"a static copy in {program}")])

    def test_the_messages_that_it_knows_are_those_of_the_real_libraries(self):
        real = {"libpng16.so.16": "libpng", "libexpat.so.1": "expat", "libminizip.so.1": "minizip"}
        real |= {"libstb.so.0": "stb_image", "libxml2.so.2": "libxml2", "libbz2.so.1.0": "bzip2"}
        for soname, name in real.items():
            holding = f'asm(".pushsection .rodata; .incbin \\"{self.system_library(soname)}\\"; .popsection");'
            self.assertIn(name, dict(self.doctor(self.program(holding + MAIN)).copies))

    def test_a_copy_of_any_gated_library_is_known_by_its_symbols(self):
        library, program = self.library("libparser.so.1"), self.program(PARSES + MAIN)
        self.assertEqual(self.doctor(program).copies, [])
        report = self.doctor("--gate", library, program)
        self.assertEqual(report.copies, [("libparser.so.1", f"a static copy in {program}")])

    def test_a_copy_inside_a_gated_library_is_behind_its_gate(self):
        source = 'const char* parse(int n) { return n ? "bad png sig" : "unknown image type"; }'
        library = self.library("libviewer.so.1", source)
        program = self.program(MAIN, library)
        self.assertEqual(self.doctor(program).copies, [("stb_image", f"a static copy in {library}")])
        self.assertEqual(self.doctor("--gate", library, program).copies, [])

    def test_a_wheels_copy_of_a_wrapped_library_stops_only_where_more_was_asked_for(self):
        copy = self.library("libz-1a2b3c4d.so.1", OWN_CRC)
        program = self.program(MAIN, copy)
        report = self.doctor(program)
        self.assertEqual(report.copies, [("zlib", f"a copy in {copy}, which exports crc32")])
        self.assertEqual((report.gated, report.parsers, report.refusing("the start")), ({}, {}, ISOLATING))
        self.doctor(program, status=1, COMPART_ZLIB_BACKEND="process")
        self.doctor(program, COMPART_ZSTD_BACKEND="process")
        self.assertIn(copy.name, self.doctor("--gate", "libz.so.1", program).gated)
        self.doctor("--gate", "libz.so.1", program, status=1, COMPART_ZLIB_BACKEND="process")

    def test_another_copy_of_a_wrapped_library_stops_what_gate_names(self):
        copy = self.library("libvendored.so.1", OWN_CRC)
        gated = ("--gate", "libz.so.1", self.program(MAIN, copy))
        self.assertEqual(self.doctor(*gated, status=1).refusing("the start", "--gate"), PROTECTING)
        self.doctor(*gated, COMPART_ZLIB_BACKEND="none")
        for exempt in ("crc32", copy.name):
            self.doctor(*gated, COMPART_ALLOW_UNGATED=exempt)

    def test_a_wheels_copy_of_a_library_that_gate_names_is_gated(self):
        program = self.program(MAIN, self.library("libxml2-1a2b3c4d.so.2"))
        self.assertEqual(list(self.doctor(program).parsers), ["libxml2-1a2b3c4d.so.2"])
        report = self.doctor("--gate", "libxml2.so.2", program)
        self.assertEqual(list(report.gated), ["libxml2-1a2b3c4d.so.2"])

    def test_a_linked_wrapper_or_forbid_weakening_lets_no_copy_through(self):
        copy = self.library("libcopy.so", OWN_CRC)
        plugin = self.program(MAIN, PROGRAMS / "libplugin.so")
        self.assertIn("described", self.doctor(plugin).gated["libz.so.1"])
        report = self.doctor(self.program(MAIN, PROGRAMS / "libplugin.so", copy), status=1)
        self.assertEqual(report.refusing("the start", "the wrapper in"), PROTECTING)
        self.doctor(self.program(MAIN, copy))
        firm = self.library_that_declares("COMPART_SETTINGS(.forbid_weakening = true)")
        report = self.doctor(self.program(MAIN, copy, firm), status=1)
        self.assertEqual(report.refusing("the start", "forbid_weakening"), PROTECTING)

    def test_a_linked_library_with_no_descriptions_may_have_no_second_copy(self):
        naming = self.library_that_declares('COMPART_LIBRARY(bz2, "libbz2.so.1.0")')
        self.passed(COMPART, "run", "--", self.program(MAIN, naming))
        self.assertIn("by name", self.doctor(self.folder / "program").gated["libbz2.so.1.0"])
        program = self.program(MAIN, naming, self.library("libbz2-1a2b3c4d.so.1.0"))
        self.assertEqual(self.doctor(program, status=1).refusing("the start", "second copy"), PROTECTING)

    def test_dlmopen_is_named(self):
        source = "void dlmopen(void); int main(void) { dlmopen(); }"
        self.assertIn("copies that dlmopen loads, which is used by program", self.doctor(self.program(source)).text)
        self.assertNotIn("dlmopen", self.doctor(self.program(MAIN)).text)


class Refusals(Doctor):
    def assert_both_refuse(self, reason, *words, backends=("all",), **variables):
        with self.subTest(reason):
            report = self.doctor(*words, status=1, **variables)
            self.assertEqual(report.refusing("the start", reason), list(backends), report.text)
            environment = {**os.environ, "COMPART_BACKEND": "mprotect", **variables}
            ended = run(COMPART, "run", *words[:-1], "--", words[-1], env=environment, input="")
            self.assertNotEqual(ended.returncode, 0)
            self.assertRegex(ended.stderr, "compart: |error while loading shared libraries")

    def file(self, name, content, mode=0o755):
        (self.folder / name).write_bytes(content)
        (self.folder / name).chmod(mode)
        return self.folder / name

    def test_it_fails_where_compart_run_refuses(self):
        true = Path(shutil.which("true")).read_bytes()
        self.assert_both_refuse("is linked statically", BUILD / "tests/unmodified/static_program")
        self.assert_both_refuse("is setuid", self.file("setuid", true, 0o4755))
        self.assert_both_refuse("cannot be executed", self.file("plain", true, 0o644))
        self.assert_both_refuse("it is a text file", self.file("text", b"true\n"))
        self.assert_both_refuse("No such file", self.file("script", b"#!/no/such\n"))
        self.assert_both_refuse("it is not a regular file", self.folder)
        self.assert_both_refuse("not built by compart_add_preload", "--preload", system_zlib(), "true")
        self.assert_both_refuse("compart itself stands on it", "--gate", "libc.so.6", "true")
        only_process = {"backends": ISOLATING, "COMPART_BACKEND": "process"}
        self.assert_both_refuse("COMPART_XML2_BACKEND=auto", "--gate", "libxml2.so.2", "true", **only_process)
        self.assert_both_refuse("in place of the gate, of adler32", PROGRAMS / "vendored", backends=PROTECTING)

    def test_a_linked_declaration_of_what_compart_stands_on_is_refused(self):
        naming = self.library_that_declares('COMPART_LIBRARY(libc, "libc.so.6")')
        self.assert_both_refuse("compart itself stands on it", self.program(MAIN, naming))

    def test_a_program_that_does_not_export_its_gates_is_refused(self):
        report = self.doctor(PROGRAMS / "unexported", status=1)
        self.assertEqual(report.refusing("the start", "does not export the gate"), PROTECTING)
        self.assertIn("libz.so.1", report.gated)

    def test_all_refusals_come_at_once(self):
        library = self.library("libgone.so.1")
        program = self.program(MAIN, library, "-lz")
        library.unlink()
        self.assert_both_refuse('needs "libgone.so.1", which is not found', program)
        report = self.doctor("--gate", "libc.so.6", "--gate", "no-such", "--preload", "none.so", program, status=1)
        self.assertEqual(report.refusing("the start"), ["all"] * 4)
        self.assertIn("libz.so.1", report.gated)

    def test_a_damaged_library_is_named(self):
        library = self.library("libparser.so.1")
        program = self.program(MAIN, library)
        library.write_bytes(library.read_bytes()[:200])
        self.assert_both_refuse(f'"{library}" cannot be loaded', program)

    def test_a_preload_file_with_damaged_wrappers_is_named(self):
        content = bytearray(GREETER_PRELOAD.read_bytes())
        with GREETER_PRELOAD.open("rb") as file:
            elf = ELFFile(file)
            header = elf["e_shoff"] + elf.get_section_index("compart_functions") * elf["e_shentsize"]
        content[header + 16 : header + 24] = b"\x7f" * 8  # its address
        damaged = self.file("damaged.so", content)
        self.refused(f'the wrappers in "{damaged}" cannot be read', "doctor", "--preload", damaged, "true")

    def test_settings_that_stop_the_program_stop_the_doctor_with_the_same_words(self):
        for program, setting in (("true", "COMPART_ACCESS=typo"), (PROGRAMS / "configured", "COMPART_BACKEND=none")):
            ended = run("env", setting, COMPART, "doctor", program)
            self.assertEqual(ended.returncode, 1)
            self.assertEqual(ended.stderr, run("env", setting, COMPART, "run", "--", program).stderr)
            self.assertIn(setting.partition("=")[0], ended.stderr)

    def test_wrong_usage(self):
        self.refused('no program "no-such"', "doctor", "no-such")
        self.refused('no program ""', "doctor", "")
        self.refused("No such file", "doctor", self.folder / "no-such")
        for words in (["--gate", "libz.so.1"], ["--preload", GREETER_PRELOAD], ["gzip", "zstd"]):
            self.assertEqual(run(COMPART, "doctor", *words).returncode, 2, words)


class Names(Doctor):
    def test_a_library_that_is_no_known_parser_is_offered_too(self):
        library = self.library("libunheard.so.1")
        program = self.program("void parse(void); int main(void) { parse(); }", library)
        self.assertIn("--gate could take too: libunheard.so.1\n", self.doctor(program).text)
        self.assertNotIn("could take too", self.doctor("--gate", library, program).text)

    def test_the_linkers_name_in_a_declaration_is_followed(self):
        declaring = self.library_that_declares('COMPART_LIBRARY(xml, "libxml2.so")')
        self.assertIn("libxml2.so.2", self.doctor(self.program(MAIN, declaring)).gated)


class Agreement(Doctor):
    def test_it_exits_as_compart_run_does(self):
        newer = self.library("libz.so.1", OWN_CRC + "void deflateNewer(void) {}")
        programs = {
            "undescribed": ("void deflateNewer(void); void (*unused)(void) = deflateNewer;" + MAIN, newer),
            "exporting": (OWN_CRC + MAIN, "-rdynamic"),
            "with_wheels_zlib": (MAIN, self.library("libz-1a2b3c4d.so.1", OWN_CRC)),
            "with_wheels_libxml2": (MAIN, self.library("libxml2-1a2b3c4d.so.2")),
        }
        built = [self.program(*words).rename(self.folder / name) for name, words in programs.items()]
        gates = ([], ["--gate=libz.so.1"], ["--gate=libxml2.so.2"])
        statuses = set()
        for program, gate, backends in itertools.product(built, gates, ("auto", "process", "process,auto", "none")):
            with self.subTest(program=program.name, gate=gate, backends=backends):
                ended = run(*protected(backends, *gate), program)
                self.doctor(*gate, program, status=ended.returncode, COMPART_BACKEND=backends)
                statuses.add(ended.returncode)
        self.assertEqual(statuses, {0, 1})


class Reading(Doctor):
    def test_none_of_the_programs_code_runs(self):
        mark = self.folder / "ran"
        marks = f'#include <fcntl.h>\n__attribute__((constructor)) static void f(void) {{ creat("{mark}", 0600); }}'
        library = self.library("libmarking.so.1", marks + PARSES)
        program = self.program(marks + MAIN, library, f"-Wl,--audit={library}")
        self.doctor("--gate", library, program)
        self.assertFalse(mark.exists())
        self.passed(program)
        self.assertTrue(mark.exists())

    def test_a_script_stands_for_its_interpreter(self):
        script = self.folder / "script"
        script.write_text("#!/usr/bin/env xmllint\n")
        script.chmod(0o755)
        report = self.doctor(script)
        self.assertIn(f"{script}, a script for {shutil.which('xmllint')}\n", report.text)
        self.assertIn("libxml2.so.2", report.parsers)

    def test_names_in_files_stay_text(self):
        library = self.library("libz\x1b[2J\n{}%s.so", OWN_CRC)
        program = self.program(MAIN, library).rename(self.folder / os.fsdecode(b"a\n\xff program"))
        report = self.doctor(program)
        self.assertIn(r'libz\x1b[2J\n{}%s.so", which exports crc32', dict(report.copies)["zlib"])
        self.assertIn(r'/a\n\xff program"', report.text.splitlines()[0])
        self.assertNotIn("\x1b", report.text)
