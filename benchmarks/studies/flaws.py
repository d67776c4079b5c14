"""Each flaw against each mode, by running it."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rig.build import BUILD, OLD_ZLIB, Word, compart, status, system_zlib
from rig.dialogue import Dialogue

from .results import BACKENDS, Table

PROGRAM = BUILD / "tests/hardening/hardened"
SEEDED = Path(__file__).parents[2] / "tests/hardening/seeded.c"
ZLIB_FLAWS = {"CVE-2022-37434, overflow in inflate": "inflate", "CVE-2018-25032, wrong output of deflate": "deflate 1"}
SEEDED_FLAWS = {
    "read of SAFE": "peek",
    "read of the application's heap": "peek heap",
    "read of the application's stack": "peek stack",
    "heap overflow": "bug heap 1",
    "stack overflow": "bug stack 1",
    "global overflow": "bug global 1",
    "overflow of a caller's buffer": "bug callee 1",
    "use after free": "bug freed 1",
    "uninitialised read": "bug uninitialised 1",
    "signed overflow": "bug overflow 1",
    "bad shift": "bug shift 1",
}
ZLIB_PATCH = """
import compart
@compart.patch
def inflateGetHeader(next, stream, header): return 0
@compart.patch
def deflateInit2_(next, stream, level, method, bits, memory, strategy, *rest):
    return next(stream, level, method, bits, max(memory, 8), 0 if strategy == 4 else strategy, *rest)
"""
SEEDED_PATCH = """
import compart
@compart.patch
def seeded_bug(next, name, is_bad): return next(name, 0)
@compart.patch
def seeded_peek(next, address): return 0
"""


def outcome(line: str, backend: str, *commands: Sequence[Word], is_repair: bool = False) -> str:
    variables = [f"COMPART_BACKEND={backend}", "COMPART_ON_VIOLATION=fail", f"LD_LIBRARY_PATH={OLD_ZLIB.parent}"]
    with Dialogue(["prlimit", "--core=0", "env", *variables, PROGRAM]) as program:
        for command, *rest in commands:
            compart(command, program.pid, *rest)
        try:
            answer = program(line)
        except EOFError:
            return "crashed"
        if status(program.pid)["violations"] != 0:
            return "stopped"
        return "repaired" if is_repair and answer in ("intact", "0") else "**missed**"


def study() -> Table:
    table = Table(["flaw", "none", *BACKENDS, "hardened", "patched", "upgraded"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "zlib.py").write_text(ZLIB_PATCH)
        (folder / "seeded.py").write_text(SEEDED_PATCH)
        workload = f"echo work 1000 | {PROGRAM}"
        options = "--library seeded --by combination".split()
        compart("variants", SEEDED, *options, "--workload", workload, "--output", folder / "checked")
        (folder / "versions").mkdir()
        for flaw, line in ZLIB_FLAWS.items() if OLD_ZLIB.exists() else []:
            shutil.copy(OLD_ZLIB, folder / "versions/a.so")
            shutil.copy(system_zlib(), folder / "versions/b.so")
            table.add(
                flaw,
                *(outcome(line, each) for each in ["none", *BACKENDS]),
                outcome(line, "auto", ["harden", "zlib", folder / "versions"]),
                outcome(line, "auto", ["apply", folder / "zlib.py"], is_repair=True),
                outcome(line, "auto", ["upgrade", "zlib", system_zlib()], is_repair=True),
            )
        harden: list[Word] = ["harden", "seeded", folder / "checked"]
        for flaw, line in SEEDED_FLAWS.items():
            # These flaws are silent, so only the sanitizers can show that a patch has removed one.
            patched = outcome(line, "auto", harden, ["apply", folder / "seeded.py"], is_repair=True)
            table.add(
                flaw, *(outcome(line, each) for each in ["none", *BACKENDS]), outcome(line, "auto", harden), patched, ""
            )
    return table
