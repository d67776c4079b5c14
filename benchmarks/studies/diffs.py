"""compart diff on each of Debian's fixes to libxml2, and what a patch that changes code costs."""

import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig.build import COMPART, Word, compart, protected, status
from rig.debian_builds import Fix, call, libxml2_fixes
from rig.dialogue import Dialogue

from .results import Ratio, Table, in_turns

HERE = Path(__file__).parent
LARGEST_FILE = 64 << 10


def damaged(content: bytes, chance: random.Random) -> bytes:
    changed = bytearray(content[: chance.randint(len(content) // 2, len(content))])
    for _ in range(8):
        changed[chance.randrange(len(changed))] = chance.choice(b"<>&;\"'![]?-:x\xff")
    return bytes(changed)


def write_jobs(source: Path, folder: Path) -> Path:
    chance = random.Random(1)
    files = [each for suffix in ("xml", "xsl", "html") for each in sorted(source.glob(f"**/*.{suffix}"))]
    files = [each for each in files if 0 < each.stat().st_size <= LARGEST_FILE]
    jobs: list[tuple[Word, ...]] = []
    for number, whole in enumerate(files):
        broken = folder / f"damaged-{number}"
        broken.write_bytes(damaged(whole.read_bytes(), chance))
        kinds = ["html", "xml"] if whole.suffix == ".html" else ["xml", "sax1", "reader"]
        jobs += [(kind, file, "-") for kind in kinds for file in (whole, broken)]
    for schema in sorted(source.glob("test/**/*.*")):
        documents = [each for each in schema.parent.glob("*.xml") if each.stem.startswith(schema.stem)]
        kind = "catalog" if schema.parent.name == "catalogs" else schema.suffix[1:]
        if kind != "xml" and schema.name != "recursive.script":
            jobs.append((f"!{kind}", schema, documents[0] if documents else files[0]))
    (folder / "jobs").write_text("".join(" ".join(map(str, each)) + "\n" for each in jobs))
    return folder / "jobs"


class Parsers:
    """Starts the program on a stripped copy of a build."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.folder, self.jobs = folder, write_jobs(source, folder)
        flags = ("-O1", "-D_GNU_SOURCE", f"-I{source}/include", f"-L{source}/.libs", "-lxml2")
        call("cc", HERE / "parsing.c", *flags, "-o", folder / "parsing")
        self.known: dict[bytes, list[str]] = {}

    def start(self, build: Path, *prefix: Word) -> Dialogue:
        place = Path(tempfile.mkdtemp(dir=self.folder))
        call("strip", build, "-o", place / "libxml2.so.2")
        # Freed memory then holds the same in every run, for the flaws that read it.
        variables = (
            f"LD_LIBRARY_PATH={place}",
            "XML_CATALOG_FILES=",
            "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165",
        )
        return Dialogue(["env", *variables, *prefix, self.folder / "parsing", self.jobs])

    def answers_of(self, build: Path) -> list[str]:
        """With no compart."""
        if build.read_bytes() not in self.known:
            with self.start(build) as program:
                self.known[build.read_bytes()] = program("answers").split()
        return self.known[build.read_bytes()]


def entries_of_changes(listing: str, build: Path) -> str:
    changed = listing.partition("changed functions:\n")[2].partition("\nnew ")[0].splitlines()
    names = {each.strip() for each in changed}
    return " ".join(
        {each.split()[0] for each in call("nm", "--defined-only", build).splitlines() if each.split()[2] in names}
    )


def try_fix(parsers: Parsers, fix: Fix) -> list[object]:
    patch = parsers.folder / "fix.so"
    start = time.perf_counter()
    made = subprocess.run(
        [COMPART, "diff", fix.before, fix.after, "-o", patch], capture_output=True, text=True, check=False
    )
    seconds = f"{time.perf_counter() - start:.1f}"
    if made.returncode != 0:
        return [f"refused: {made.stderr.removeprefix('compart: ').partition('. ')[0]}", seconds, "", "", "", ""]
    before, after = parsers.answers_of(fix.before), parsers.answers_of(fix.after)
    with parsers.start(fix.before, *protected("mprotect", "--control")) as program:
        program("threads")
        compart("apply", program.pid, patch)
        [shown] = status(program.pid)["patches"]
        is_right = program("answers").split() == after
        reached = program(entries_of_changes(made.stdout, fix.before))
        compart("revert", program.pid, "fix")
        is_right &= program("answers").split() == before
        parsed, third_answers = map(int, program("counts").split())
    outcome = "applied" if is_right and parsed > 0 and third_answers == 0 else "applied and WRONG"
    telling = sum(old != new for old, new in zip(before, after, strict=True))
    return [outcome, seconds, len(shown["functions"]), reached, telling, f"{shown['nanoseconds_stopped'] / 1e6:.2f}"]


def libxml2() -> Table:
    source, fixes = libxml2_fixes()
    table = Table(["fix", "outcome", "diff, s", "functions", "changed ones reached", "inputs that tell", "stopped, ms"])
    with tempfile.TemporaryDirectory() as folder:
        parsers = Parsers(source, Path(folder))
        for each in fixes:
            table.add(each.name, *try_fix(parsers, each))
        applied = sum(row[1] == "applied" for row in table.rows)
        inputs = len(parsers.answers_of(fixes[0].before))
    table.add("all", f"{applied} of {len(fixes)} applied, with {inputs} inputs", "", "", "", "", "")
    return table


def cycles() -> Table:
    """Under two threads. The builds before that fix have leaks of their own."""
    source, fixes = libxml2_fixes()
    fix = next(each for each in fixes if each.name.startswith("0038"))
    table = Table(["cycles", "resident, KiB", "mappings", "stopped, ms: median", "99th percentile", "longest"])
    with tempfile.TemporaryDirectory() as folder:
        patch = Path(folder, "fix.so")
        compart("diff", fix.before, fix.after, "-o", patch)
        with Parsers(source, Path(folder)).start(fix.before, *protected("mprotect", "--control")) as program:
            program("threads")
            stops = []
            for cycle in range(1, 3_001):
                compart("apply", program.pid, patch)
                stops.append(status(program.pid)["patches"][0]["nanoseconds_stopped"] / 1e6)
                compart("revert", program.pid, "fix")
                if cycle % 1_000 == 0:
                    resident = Path(f"/proc/{program.pid}/smaps_rollup").read_text().splitlines()[1].split()[1]
                    mappings = len(Path(f"/proc/{program.pid}/maps").read_text().splitlines())
                    times = statistics.median(stops), statistics.quantiles(stops, n=100)[98], max(stops)
                    table.add(cycle, resident, mappings, *(f"{each:.2f}" for each in times))
    return table


def write_patches(folder: Path) -> dict[str, Path]:
    for name, more in {"old": [], "fixed": ["-DFIXED"], "checked": ["-fsanitize=undefined"]}.items():
        call("cc", "-O2", "-g", *more, HERE / "called.c", "-o", folder / name)
    compart("diff", folder / "old", folder / "fixed", "-o", folder / "diff.so")
    compart("diff", folder / "old", folder / "checked", "--only", "callee", "-o", folder / "ubsan.so")
    facts = call("readelf", "--notes", "--syms", folder / "old")
    [build_id], [address] = re.findall(r"Build ID: (\w+)", facts), re.findall(r": (\w+) .* callee$", facts, re.M)
    written = {
        "hook": f"COMPART_PATCH_AT(0x{address}, [](auto& cpu) {{ ++cpu.rdi; }});",
        "symbol": 'extern "C" long callee(long);\n'
        "COMPART_PATCH_SYMBOL(callee, [](auto next, long sum) { return next(sum); });",
    }
    flags = [
        "-std=c++20",
        "-O2",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-DCOMPART_DETAIL_PATCH_FILE",
        f"-I{HERE.parents[1]}/include",
    ]
    for name, text in written.items():
        (folder / "patch.cpp").write_text(
            f'#include <compart/patch.hpp>\nCOMPART_PATCH_BUILD_ID("{build_id}");\n{text}\n'
        )
        call("c++", *flags, folder / "patch.cpp", "-lfmt", "-lunwind", "-o", folder / f"{name}.so")
    # The process takes it for one from an earlier release.
    (folder / "uncounted.so").write_bytes(
        (folder / "symbol.so").read_bytes().replace(b"patch_call_counts\0", b"patch_call_countz\0")
    )
    names = {
        "a diff": "diff",
        "--only, with UBSan": "ubsan",
        "a hook": "hook",
        "a written patch": "symbol",
        "the same, not counted": "uncounted",
    }
    return {label: folder / f"{name}.so" for label, name in names.items()}


def time_with(program: Dialogue, patch: Path) -> float:
    compart("apply", program.pid, patch)
    nanoseconds = float(program("time"))
    compart("revert", program.pid, patch.stem)
    return nanoseconds


def calls() -> Table:
    table = Table(["patch", "over no patch", "adds, ns a call"])
    with tempfile.TemporaryDirectory() as folder:
        patches = write_patches(Path(folder))
        with Dialogue([*protected("mprotect", "--control"), Path(folder, "old")]) as program:
            runs: dict[str, Callable[[], float]] = {"plain": lambda: float(program("time"))}
            runs |= {name: partial(time_with, program, patch) for name, patch in patches.items()}
            times = in_turns(runs, 41)
    for name in patches:
        added = statistics.median(a - b for a, b in zip(times[name], times["plain"], strict=True))
        table.add(name, Ratio(times[name], times["plain"]), f"{added:.2f}")
    return table
