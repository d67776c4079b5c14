"""What other programs read: metrics, JSON logs, the man page and completions."""

import json
import os
import re
import shutil
from pathlib import Path

from rig.build import BUILD, COMPART, compart, protected, status, system_zlib
from support.driving import run

from .common import GOOD, HERE, Operating

PROMTOOL = Path(os.environ.get("COMPART_IMAGES", ""), "usr/bin/promtool")
DOCS = Path(__file__).parents[2] / "docs"
ODD = 'a "quoted"\\\n\033[31m name'


class Outputs(Operating):
    def promtool(self, *words, **options):
        if not PROMTOOL.exists():
            self.skipTest(f"there is no {PROMTOOL}; tests/run unpacks it")
        return self.passed(PROMTOOL, *words, **options)

    def odd_service(self, *variables):
        place = self.folder / ODD
        place.mkdir()
        shutil.copy(system_zlib(), place)
        words = [
            "env",
            "COMPART_ON_VIOLATION=fail",
            f"LD_LIBRARY_PATH={place}",
            *variables,
            *protected("mprotect", "--control"),
        ]
        program = self.converse(*words, shutil.copy(HERE / "service", place))
        compart("apply", program.pid, shutil.copy(GOOD, place / 'say "hi"\\.so'))
        for each in ("good", "fork", ">attack", ">exit"):
            program(each)
        return program

    def test_odd_names_stay_text(self):
        program = self.odd_service()
        path = f"{self.folder}/{ODD}/libz.so.1"
        self.assertEqual(
            [each["libraries"][0]["path"] for each in (status(program.pid), self.listed(program.pid))], [path] * 2
        )
        for words in (
            ["ps"],
            ["ps", "--json"],
            *(["status", program.pid, *each] for each in ([], ["--json"], ["--prometheus"])),
        ):
            printed = compart(*words)
            self.assertEqual(
                ("\033" in printed, '"quoted"' in printed, "quoted" in printed), (False, False, True), words
            )
        [row] = (each for each in compart("ps").splitlines() if each.startswith(f"{program.pid} "))
        self.assertTrue(row.endswith('name/service"'), row)

    def test_promtool_takes_the_metrics_and_the_rules(self):
        program = self.odd_service()
        metrics = compart("status", program.pid, "--prometheus")
        self.assertIn(f'\ncompart_violations_total{{pid="{program.pid}",library="zlib"}} 1\n', metrics)
        self.assertRegex(metrics, r'\ncompart_repair_calls_total\{.*name="say \\"hi\\"\\\\".*\} 2\n')
        self.promtool("check", "metrics", input=metrics)
        [rules] = re.findall(r"^```yaml\n(.*?)^```", (DOCS / "monitoring.md").read_text(), re.M | re.S)
        (self.folder / "rules.yml").write_text(rules)
        self.assertIn("SUCCESS", self.promtool("check", "rules", self.folder / "rules.yml").stdout)
        self.assertLessEqual(set(re.findall(r"compart_\w+", rules)), set(re.findall(r"compart_\w+", metrics)))

    def test_each_event_is_one_line_of_json(self):
        program = self.odd_service("COMPART_LOG_FORMAT=json")
        self.refused("it is not a patch", "apply", program.pid, system_zlib())
        change, violation, refusal = (json.loads(each) for each in program.log.splitlines() if "is loaded" not in each)
        self.assertEqual([each["event"] for each in (change, violation, refusal)], ["change", "violation", "refusal"])
        self.assertEqual((change["name"], change["pid"], len(change["sha256"])), ('say "hi"\\', program.pid, 64))
        self.assertEqual((violation["library"], violation["function"]), ("zlib", "compress"))
        self.assertTrue(any(f"{ODD}/libz.so.1+0x" in each for each in violation["details"]), violation)
        wrong = run("env", "COMPART_LOG_FORMAT=xml", COMPART, "run", "--", "true")
        self.assertEqual(
            (wrong.returncode, wrong.stderr), (1, "compart: COMPART_LOG_FORMAT is neither text nor json.\n")
        )

    def test_the_man_page_has_every_command_and_option(self):
        page = self.passed(
            "man",
            "--warnings",
            "--local-file",
            BUILD / "share/man/man1/compart.1",
            env={**os.environ, "LC_ALL": "C", "MANWIDTH": "400"},
        )
        self.assertEqual(page.stderr, "")
        commands = re.findall(r"^  (\w+) ", compart("--help").partition("Subcommands:")[2], re.M)
        self.assertLessEqual({"ps", "diff", "wrap"}, set(commands))
        for command in commands:
            section = page.stdout.partition(f"\n   compart {command}")[2].partition("\n   compart ")[0]
            options = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", compart(command, "--help"), re.M)) - {"--help"}
            self.assertEqual([each for each in options if each not in section], [])

    def test_completions(self):
        program = self.start()
        compart("apply", program.pid, GOOD)
        script = 'source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _compart; echo "${COMPREPLY[@]}"'
        variables = {**os.environ, "PATH": f"{COMPART.parent}:{os.environ['PATH']}"}
        for words, expected in (
            (["up"], "upgrade"),
            (["apply", "1", "--dr"], "--dry-run"),
            (["status", ""], str(program.pid)),
            (["apply", "--trial", "5", "--require-in-force", ""], str(program.pid)),
            (["revert", str(program.pid), ""], "good"),
            (["run", "--control", "--", "ech"], "echo"),
        ):
            offered = self.passed(
                "bash",
                "-c",
                script,
                "-",
                BUILD / "share/bash-completion/completions/compart",
                "compart",
                *words,
                env=variables,
            )
            self.assertIn(expected, offered.stdout.split())
        self.passed("zsh", "-n", BUILD / "share/zsh/vendor-completions/_compart")
