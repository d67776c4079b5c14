"""compart check, on a library whose mistaken wrapper has one wrong word for each kind of finding."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

from checking.mutants.workloads import workloads_for
from rig.build import BUILD, COMPART
from support.driving import Case, run

BUILT = BUILD / "tests/checking"
PROGRAM, LINKED = BUILT / "uses_sample", BUILT / "links_mistaken"
RIGHT, MISTAKEN = ("--preload", BUILT / "right_sample.so"), ("--preload", BUILT / "mistaken_sample.so")

NOT_AN_INPUT = "which is described as an input: write inout in place of in, or out if it only writes."
NOT_AN_OUTPUT = "before it had written it: write inout in place of out, or in if it only reads."
NO_COPY = "which is passed with no copy:"
NOT_A_VALUE = f"{NO_COPY} value does not do for what holds a pointer, so describe what that leads to."
SHORT_INPUT = "sample read past the end of parameter 0 of sum_bytes: correct its length."
SHORT_BLOCK = "sample wrote past the end of the result of the callback allocator: correct its length."

# For each case of the program that the right wrapper lets through.
MISTAKES = {
    "short_input": SHORT_INPUT,
    "far_past_the_end": "sample read past the end of parameter 0 of last_byte: correct its length.",
    "written_input": f"sample wrote to parameter 0 of fill_bytes, {NOT_AN_INPUT}",
    "input_written_by_kernel": f"sample wrote to parameter 1 of read_some, {NOT_AN_INPUT}",
    "scattered_output": "sample wrote only here and there in parameter 0 of dot_bytes, so the program loses what lay "
    "between: write inout in place of out.",
    "read_output": f"sample read parameter 0 of shift_bytes {NOT_AN_OUTPUT}",
    "too_few_rows": "sample read past the end of parameter 0 of sum_rows: correct the lengths in array_of.",
    "read_rows": f"sample read parameter 0 of first_of_rows {NOT_AN_OUTPUT}",
    "lost_rows": "sample wrote more of parameter 0 of fill_rows than the program gets: correct .used(length).",
    "too_few_rows_in_struct": "sample crashed, perhaps past the last row of the field rows of parameter 0 of "
    "sum_sheet: check the count in array_of.",
    "lost_text": "sample wrote more of parameter 0 of write_name than the program gets: correct .used(length).",
    "updated_output": f"sample read parameter 0 of add_to {NOT_AN_OUTPUT}",
    "read_struct": f"sample read parameter 0 of swap_point {NOT_AN_OUTPUT}",
    "read_slot": "sample read parameter 0 of skip_space before it had written it: write through in place of yields.",
    "used_too_much": "sample left part of parameter 0 of write_greeting unwritten that its description counts as "
    "written: correct .used(length), or write inout.",
    "used_too_little": "sample wrote more of parameter 0 of write_counted than the program gets: "
    "correct .used(length).",
    "kept_text": "sample read parameter 1 of notebook_refer after that had returned: add .kept().",
    "kept_user_data": "sample gave back parameter 2 of notebook_listen after that had returned: add .kept().",
    "written_synced": f"sample wrote to parameter 1 of notebook_track, {NOT_AN_INPUT}",
    "withheld_field": "sample followed the field place of parameter 0 of tally_start, which this call does not give "
    "it: check its .streaming(way) and .only_if(f), or add .kept() if the struct is an output.",
    "unkept_field": "sample gave back the field data of parameter 0 of tally_report: add .kept().",
    "not_streaming": f"sample read through the field next of parameter 0 of pump_one, {NO_COPY} "
    "add .streaming(inout) to the handle, or .streaming(in).",
    "followed_opaque": f"sample read through parameter 0 of first_of_opaque, {NO_COPY} "
    "describe what it leads to, as with in(length), inout(struct) or c_string.",
    "short_result": "the program went past the end of the result of notebook_page: correct its length.",
    "zero_in_result": "the program went past the end of the result of notebook_words: it is no text that ends at "
    "its first zero, so write in(length).",
    "written_result": "sample does not get what the program wrote to the result of notebook_blank: "
    "write inout in place of in, or out if the program only writes.",
    "read_result": "the program read the result of notebook_stamp before it had written it: "
    "write in or inout in place of out.",
    "short_owned": "the program went past the end of the result of make_bytes: correct its length.",
    "short_owned_as_output": "sample wrote past the end of the result of make_bytes, which it was given as "
    "parameter 1 of read_more: correct the length of the first.",
    "short_block": SHORT_BLOCK,
    "slightly_short_block": SHORT_BLOCK,
    "short_constant": "the program went past the end of the result of primes: correct its length.",
    "short_in_callback": "the program went past the end of parameter 1 of visitor: correct its length.",
    "written_in_callback": "sample does not get what the program wrote to parameter 0 of the callback supplier: "
    "write inout in place of in, or out if the program only writes.",
    "opaque_result": "the program followed the result of notebook_title: opaque does not do, so describe what it "
    "leads to, as with borrowed(in(length)).",
    "in_forked_child": SHORT_INPUT,
}


def check(*words, **variables):
    return run(COMPART, "check", *words, env={**os.environ, **variables})


def report_in(ended):
    """Its first lines, without those that the processes wrote for themselves."""
    lines = re.findall(r"^compart: (.*)", ended.stderr, re.M)
    return [each for each in lines if not re.match(r"the check stops |\w+ runs in a helper process, so ", each)]


class Checking(Case):
    def assert_finds(self, ended, *findings):
        self.assertEqual(ended.returncode, 1, ended.stderr)
        self.assertEqual([each for each in report_in(ended) if ": checked " not in each], list(findings))

    def assert_passes(self, case, *preload):
        ended = check(*preload, "--", PROGRAM, case)
        self.assertEqual((ended.returncode, ended.stdout), (0, self.passed(PROGRAM, case).stdout), ended.stderr)
        return ended


class Findings(Checking):
    def test_each_mistake_is_named_and_the_right_description_passes(self):
        for case, finding in MISTAKES.items():
            with self.subTest(case):
                self.assert_finds(check(*MISTAKEN, "--", PROGRAM, case), finding)
                self.assert_passes(case, *RIGHT)

    def test_linked_wrappers_are_checked_alike(self):
        for case, finding in MISTAKES.items():
            with self.subTest(case):
                self.assert_finds(check("--", LINKED, case), finding)

    def test_fail_mode_hides_nothing(self):
        self.assert_finds(check("--", LINKED, "short_input", COMPART_ON_VIOLATION="fail"), SHORT_INPUT)

    def test_a_pointer_in_a_value_is_named(self):
        found = check(*MISTAKEN, "--", PROGRAM, "followed_integer")
        self.assert_finds(found, f"sample read through parameter 0 of first_at, {NOT_A_VALUE}")
        self.assert_finds(
            check(*MISTAKEN, "--", PROGRAM, "followed_field"),
            "sample cannot be given copies for first_of_label: parameter 0 cannot be passed, since its field inner "
            "holds a pointer, and is described as a value.",
        )

    def test_a_finding_says_in_which_call_and_where(self):
        ended = check(*MISTAKEN, "--", PROGRAM, "short_input")
        details = "The call was sum_bytes. It was at offset 9, and the copy has 9 bytes."
        self.assertIn(f"{SHORT_INPUT}\n  {details}\n  #0 sum_bytes (libsample.so+", ended.stderr)

    def test_the_plain_back_end_lets_such_a_mistake_through(self):
        variables = {**os.environ, "COMPART_BACKEND": "process,mprotect", "COMPART_BARE_BACKEND": "mprotect"}
        ended = self.passed(COMPART, "run", *MISTAKEN, "--", PROGRAM, "written_input", env=variables)
        self.assertNotEqual(ended.stdout, self.passed(PROGRAM, "written_input").stdout)

    def test_the_kernel_may_be_first_to_write_an_output(self):
        self.assert_passes("output_written_by_kernel", *RIGHT)

    def test_the_rest_of_an_output_may_be_used_as_scratch(self):
        self.assert_passes("scratch", *RIGHT)

    def test_a_source_may_also_be_the_destination(self):
        self.assert_passes("source_as_destination", *RIGHT)

    def test_the_kernel_may_be_first_to_write_a_result(self):
        self.assert_passes("result_written_by_kernel", *RIGHT)

    def test_a_guarded_result_may_be_resized_and_freed_like_any_block(self):
        self.assert_passes("owned_as_any_block", *RIGHT)

    def test_a_crash_is_not_blamed_on_a_parameter(self):
        ended = check(*RIGHT, "--", PROGRAM, "crashing")
        self.assert_finds(ended, "sample failed in crash_at: crash on read of unmapped memory at 0x8.")
        self.assertIn("No parameter explains it", ended.stderr)

    def test_it_stops_at_the_first_function_with_no_description(self):
        for words in ([*RIGHT, "--", PROGRAM], ["--", LINKED]):
            ended = check(*words, "undescribed")
            self.assert_finds(ended, "sample: left_out was called, and has no description.")
            self.assertIn("It is the next to describe", ended.stderr)
            self.assertEqual(ended.stdout, "468\n")

    def test_so_it_does_in_a_library_with_none_at_all(self):
        for words in ([*MISTAKEN, "--", PROGRAM], ["--", LINKED]):
            ended = check(*words, "undescribed_library")
            self.assert_finds(ended, "bare: bare_answer was called, and has no description.")


class Shipped(Checking):
    def test_the_wrappers_for_pictures_and_compression_raise_no_alarm(self):
        for workload in workloads_for(["jpeg", "webp", "lzma", "brotli"], self.folder):
            with self.subTest(str(workload)):
                checked = workload.run(COMPART, "check", "--")
                self.assertEqual(checked.behaviour, workload.run().behaviour, checked.errors)

    def test_nor_does_the_wrapper_of_the_tutorial(self):
        notes, words = BUILD / "examples/notes", ["one", "route 66"]
        ended = check("--preload", BUILD / "examples/sqlite_preload.so", "--", notes, self.folder / "notes.db", *words)
        expected = self.passed(notes, self.folder / "plain.db", *words).stdout
        self.assertEqual((ended.returncode, ended.stdout), (0, expected), ended.stderr)
        self.assertNotIn("sqlite3_db_config", ended.stderr, "a call that is described by cases counts too")


class Command(Checking):
    def script(self, preload, text):
        return check(*preload, "--", "sh", "-c", text, PROGRAM)

    def test_findings_of_children_count_whatever_becomes_of_their_status_and_output(self):
        ended = self.script(MISTAKEN, "exec 2>/dev/null; $0 short_input; $0 kept_text; $0 short_input; true")
        self.assert_finds(ended, SHORT_INPUT, MISTAKES["kept_text"])
        self.assertEqual(ended.stderr.count("It stopped 2 processes."), 1)

    def test_it_ends_with_the_functions_that_no_process_called(self):
        ended = self.script(RIGHT, "$0 short_input; $0 short_input; $0 read_output")
        described = set(re.findall(r"COMPART_WRAP\(sample, (\w+)", Path(__file__).with_name("sample.hpp").read_text()))
        summary = f"sample: checked 3 calls, to 2 of {len(described)} described functions. Never called:"
        self.assertEqual((ended.returncode, report_in(ended)), (0, [summary]))
        self.assertEqual(ended.stderr.split(summary)[1].split(), sorted(described - {"sum_bytes", "shift_bytes"}))

    def test_a_command_that_fails_or_checks_nothing_is_no_pass(self):
        for ended, reason in [
            (self.script(RIGHT, "$0 short_input; exit 5"), "but the command exited with status 5."),
            (self.script(RIGHT, "$0 short_input; kill -9 $$"), "but the command was ended by signal 9."),
            (check("--", PROGRAM, "short_input"), "nothing was checked"),
            (check("--", self.folder / "missing"), "missing"),
            (check("--preload", self.folder / "missing.so", "--", "true"), "missing.so"),
            (check("--", "true", TMPDIR=str(PROGRAM)), "Not a directory"),
        ]:
            self.assertEqual(ended.returncode, 3, ended.stderr)
            self.assertIn(reason, report_in(ended)[-1])
        self.assertEqual(check(PROGRAM).returncode, 2)

    def test_a_library_with_another_back_end_is_named(self):
        ended = check(*MISTAKEN, "--", PROGRAM, "short_input", COMPART_SAMPLE_BACKEND="mprotect")
        self.assertEqual(ended.returncode, 3, ended.stderr)
        self.assertRegex(report_in(ended)[0], "^sample was called but not checked.* COMPART_SAMPLE_BACKEND=process.$")

    def waiting(self, **options):
        words = [COMPART, "check", *RIGHT, "--", PROGRAM, "until_told"]
        child = self.enterContext(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options))
        self.assertEqual(child.stdout.readline(), b"525\n")
        return child

    def test_a_signal_goes_to_the_command_and_the_report_still_comes(self):
        child = self.waiting(stderr=subprocess.PIPE, env={**os.environ, "TMPDIR": str(self.folder)})
        self.assertEqual(len(list(self.folder.iterdir())), 1)
        child.send_signal(signal.SIGTERM)
        errors = child.stderr.read()
        self.assertRegex(errors, rb"(?s)checked 1 call,.*ended by signal 15")
        self.assertNotIn(b"\r", errors)
        self.assertEqual((child.wait(), list(self.folder.iterdir())), (3, []))

    def test_a_terminal_gets_a_progress_line(self):
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        child, seen = self.waiting(stderr=slave), b""
        os.close(slave)
        while not re.search(rb"\r\x1b\[Kcompart: 1 call, 1 of \d+ functions, 0 mistakes\r", seen):
            seen += os.read(master, 4096)
        child.communicate(b"\n")
        self.assertEqual(child.returncode, 0)
        self.assertIn(b"\r\x1b[Kcompart: sample: checked 1 call", os.read(master, 4096))

    def test_threads_raise_no_alarm_with_a_shipped_wrapper(self):
        program = """if True:
            import concurrent.futures, zlib
            def same(size):
                data = bytes(range(251)) * size
                return zlib.decompress(zlib.compress(data)) == data
            print(all(concurrent.futures.ThreadPoolExecutor(4).map(same, range(0, 2000, 5))))"""
        ended = check("--", sys.executable, "-c", program)
        self.assertEqual((ended.returncode, ended.stdout), (0, "True\n"), ended.stderr)
