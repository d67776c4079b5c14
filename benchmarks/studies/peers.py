"""zlib plain, on each back end, and through WebAssembly and wasm2c, which is how RLBox ships in Firefox."""

import ctypes
import statistics
import tempfile
import time
import zlib
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.build import BUILD
from rig.debian_builds import call, fresh_copy
from rig.dialogue import Dialogue
from rig.server import children_of
from rig.web import sample_text

from . import counts
from .results import BACKENDS, Ratio, Table, in_turns, time_text

HERE = Path(__file__).parents[1] / "peers"
SOURCES = ("adler32", "crc32", "deflate", "inffast", "inflate", "inftrees", "trees", "zutil")
EXPORTS = "malloc zlibCompileFlags deflateInit_ deflate deflateEnd inflateInit_ inflate inflateEnd".split()
COMPILERS = ("gcc", "clang-16")
TURN_SECONDS, TURNS = 0.02, 41


def build_webassembly(folder: Path) -> list[Path]:
    """One program from each compiler. Guard pages check its bounds and its stack, so its code checks neither."""
    fresh_copy("zlib", folder / "zlib")
    flags = ("--target=wasm32-wasi", "-O3", "-flto", "-mbulk-memory", "-w", "-nostartfiles", "-Wl,--no-entry")
    exports = (f"-Wl,--export={each}" for each in EXPORTS)
    call("clang-16", *flags, *exports, *(f"zlib/{each}.c" for each in SOURCES), "-o", "zlib.wasm", folder=folder)
    call("wasm2c", "zlib.wasm", "--module-name", "zlib", "--output", "zlib_wasm.c", folder=folder)
    sources = (HERE / "workload.c", HERE / "webassembly.c", "zlib_wasm.c", "/usr/share/wabt/wasm2c/wasm-rt-impl.c")
    for each in COMPILERS:
        call(each, "-O3", "-DWASM_RT_MEMCHECK_SIGNAL_HANDLER=1", "-I.", *sources, "-lm", "-o", each, folder=folder)
    return [folder / each for each in COMPILERS]


def cpu_seconds(processes: list[int]) -> float:
    clock = ctypes.c_int()
    total = 0.0
    for each in processes:
        ctypes.CDLL(None).clock_getcpuclockid(each, ctypes.byref(clock))
        total += time.clock_gettime(clock.value)
    return total


def time_turn(program: Dialogue, action: str, rounds: int) -> tuple[float, float]:
    """Wall and CPU seconds for each round. The second has the helper's too."""
    processes = [program.pid, *children_of(program.pid)]
    before = cpu_seconds(processes)
    wall = float(program(f"{action} {rounds}"))
    # A helper spins for a while after its last call.
    time.sleep(0.002)
    return wall / rounds, (cpu_seconds(processes) - before) / rounds


def rounds_for_turn(program: Dialogue, action: str) -> int:
    rounds = 1
    while (taken := float(program(f"{action} {rounds}"))) < TURN_SECONDS / 4:
        rounds *= 4
    return max(round(rounds * TURN_SECONDS / taken), 1)


def add_case(table: Table, name: str, programs: dict[str, Dialogue], action: str, file: Path) -> None:
    if len({(each(f"load {file}"), each(action)) for each in programs.values()}) != 1:
        raise RuntimeError(f"the outputs for {name} differ")
    runs = {mode: partial(time_turn, each, action, rounds_for_turn(each, action)) for mode, each in programs.items()}
    times = {mode: list(zip(*own, strict=True)) for mode, own in in_turns(runs, TURNS).items()}
    # The peer gets whichever compiler is the faster for this case.
    peer = min((times.pop(each) for each in COMPILERS), key=lambda own: statistics.median(own[0]))
    plain = times.pop("plain")
    table.add(name, "plain", "", "", time_text(statistics.median(plain[0])))
    for mode, own in {"wasm2c": peer, **times}.items():
        table.add(name, mode, Ratio(own[0], plain[0]), Ratio(own[1], plain[1]), time_text(statistics.median(own[0])))


def study() -> Table:
    table = Table(["case", "mode", "wall time", "CPU time", "each"], "time over the plain library's", is_wide=True)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, text = Path(scratch), sample_text(1 << 20)
        commands = {"plain": [str(BUILD / "benchmarks/plain_peer")]}
        commands |= {each.name: [str(each)] for each in build_webassembly(folder)}
        wrapped = str(BUILD / "benchmarks/wrapped_peer")
        commands |= {each: ["env", f"COMPART_BACKEND={each}", wrapped] for each in BACKENDS}
        programs = {mode: stack.enter_context(Dialogue(each)) for mode, each in commands.items()}
        for name, action, content in (
            ("empty call", "call", b""),
            ("deflate 1 KiB", "pack", text[:1024]),
            ("inflate 1 KiB", "unpack", zlib.compress(text[:1024])),
            ("deflate a stream", "pack", text[: 256 << 10]),
            ("inflate a stream", "unpack", zlib.compress(text)),
        ):
            (folder / "input").write_bytes(content)
            add_case(table, name, programs, action, folder / "input")
    return table


def instructions_and_memory() -> Table:
    table = Table(["mode", "instructions added to an empty call", "to inflating 1 KiB", "nginx's RSS", "PSS"])
    plain, *others = counts.count()
    table.add("plain", f"{plain[0]:,}", f"{plain[1]:,}", *(f"{each / 1024:.1f} MiB" for each in plain[2:]))
    for mode, own in zip(counts.MODES[1:], others, strict=True):
        table.add(
            mode, *(f"{own[at] - plain[at]:,}" for at in (0, 1)), *(f"{own[at] / plain[at]:.2f}" for at in (2, 3))
        )
    return table
