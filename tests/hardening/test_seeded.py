import re
import shutil
import tempfile
from pathlib import Path

from hardening.common import PROGRAM, SEEDED, HardeningCase
from rig.build import CLANG, COMPART, compart
from support.driving import run

# What each sanitizer says of the bugs that it finds.
ADDRESS = {
    "heap": "heap-buffer-overflow",
    "stack": "stack-buffer-overflow",
    "global": "global-buffer-overflow",
    "callee": "stack-buffer-overflow",
    "freed": "heap-use-after-free",
}
MEMORY = {"uninitialised": "use-of-uninitialized-value"}
UNDEFINED = {"overflow": "signed integer overflow", "shift": "shift exponent 32"}
BUGS = [*ADDRESS, *MEMORY, *UNDEFINED]
WORKLOAD = f"(echo work 1000000; printf 'bug %s 0\\n' {' '.join(BUGS)}) | {PROGRAM}"


def variants(output, *options, workload=WORKLOAD):
    return [
        "variants",
        SEEDED,
        "--library",
        "seeded",
        "--workload",
        workload,
        "--runs",
        1,
        "--output",
        output,
        *options,
    ]


class SeededBugs(HardeningCase):
    @classmethod
    def setUpClass(cls):
        cls.built = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        compart(*variants(cls.built / "combined", "--by", "combination", "--keep", cls.built / "whole"))

    def findings(self, folder):
        """The report for each bug that is found. The same call with good input must pass."""
        program, found = self.start(), {}
        compart("harden", program.pid, "seeded", folder)
        self.assertEqual(program("bug jump 0"), "0", program.log)
        for bug in BUGS:
            self.assertEqual(program(f"bug {bug} 0"), "0", program.log)
            before = len(program.log)
            if program(f"bug {bug} 1") == "-1":
                found[bug] = program.log[before:]
        return found

    def check_finds(self, folder, bugs, texts):
        found = self.findings(folder)
        self.assertEqual(set(found), set(bugs))
        for bug, report in found.items():
            self.assertRegex(report, r'\Acompart: violation in seeded:seeded_bug: variant "\d-\w')
            self.assertRegex(report, r"\n  \| .*" + texts.get(bug, "runtime error"))

    def test_the_gate_alone_misses_them_all(self):
        self.assertEqual(self.findings(self.built / "whole/plain"), {})
        program = self.start()
        self.assertEqual([program(f"bug {bug} 1") for bug in BUGS], ["0"] * len(BUGS))

    def test_side_by_side_they_find_every_bug(self):
        found = self.findings(self.built / "combined")
        self.assertEqual(set(found), set(BUGS))
        for bug, text in {**ADDRESS, **MEMORY, **UNDEFINED}.items():
            self.assertRegex(found[bug].partition("\n")[0], f"{text}|runtime error")

    def test_every_distribution_finds_what_the_whole_sanitizer_does(self):
        for method, sanitizer, texts in (("checks", "address", ADDRESS), ("sanitizers", "undefined", UNDEFINED)):
            whole = self.findings(self.built / "whole" / sanitizer)
            self.assertLessEqual(set(texts), set(whole))
            for count in (2, 3):
                with self.subTest(method=method, count=count):
                    folder, kept = self.folder / f"{method}{count}", self.folder / f"kept-{method}{count}"
                    ended = self.passed(COMPART, *variants(folder, "--by", method, "--count", count, "--keep", kept))
                    self.assertEqual(
                        len(re.findall(rf"^\d-{sanitizer}-\w +\d+\.\d\d +\d+\.\d\d ", ended.stdout, re.M)), count
                    )
                    self.assertIn("building the variants", ended.stderr)
                    self.check_finds(folder, whole, texts)
                    if count == 2:
                        self.assertEqual(self.findings(kept / "unchecked"), {})
                        parts = [set(self.findings(kept / f"{sanitizer}-{each}")) for each in "ab"]
                        self.assertNotEqual(parts[0], parts[1], "each has only a part of the checks")

    def test_in_abort_mode_a_finding_ends_the_process_even_behind_its_last_call(self):
        selective = shutil.copytree(self.built / "combined", self.folder / "selective")
        (selective / "variants.json").write_text('\ufeff{"format": 1,\r\n"selective": true}\r\n')
        (selective / "0-plain.so").write_bytes((self.built / "whole/plain/plain.so").read_bytes())
        for folder, output in ((self.built / "combined", ""), (selective, "0\n")):
            ended = run("env", f"COMPART_SEEDED_HARDEN={folder}", PROGRAM, input="bug heap 1\n", cwd=self.folder)
            self.assertEqual(ended.returncode, -6)
            self.assertIn(ended.stdout, ("", output))
            self.assertIn("heap-buffer-overflow", ended.stderr)

    def test_a_variant_without_its_runtime_is_refused(self):
        program = self.start()
        folder = shutil.copytree(self.built / "combined", self.folder / "broken")
        (folder / "runtime-memory").unlink()
        self.refused("the folder has no program runtime-memory", "harden", program.pid, "seeded", folder)
        shutil.copy(folder / "runtime-address", folder / "runtime-memory")
        self.refused("undefined symbol: __msan", "harden", program.pid, "seeded", folder)
        shutil.copy("/bin/true", folder / "runtime-memory")
        self.refused("its helper failed as it started", "harden", program.pid, "seeded", folder)
        self.assertEqual(program("bug heap 1"), "0")

    def test_a_bad_workload_or_source_writes_no_folder(self):
        output, bad = self.folder / "output", self.folder / "bad.c"
        bad.write_text("not C")
        # The loader tells as little of this one as of a clang that is linked statically.
        hiding = self.folder / "clang"
        hiding.write_text(f'#!/bin/sh\nunset LD_DEBUG\nexec {CLANG} "$@"\n')
        hiding.chmod(0o755)
        for words, reason in [
            (variants(output, workload="true"), "made no call"),
            (variants(output, workload=f"echo bug shift 1 | {PROGRAM}; exit 3"), "the workload failed"),
            (variants(output, bad), "bad.c"),
            (variants(output, "--clang", hiding), "does not load libLLVM"),
            (variants(self.built), "exists"),
        ]:
            ended = run(COMPART, *words)
            self.assertEqual(ended.returncode, 1)
            self.assertIn(reason, ended.stderr)
            self.assertFalse(output.exists())
