"""Web servers under wrk. Every answer is compared with the plain server's."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.build import BUILD, Word, compart, protected
from rig.debian_builds import call
from rig.example import PACKED_TEXT, ExampleServer, build_heartbeat_variants
from rig.load import Load, Outcome
from rig.server import Server
from rig.web import Apache, Nginx, WebServer

from .results import BACKENDS, Ratio, Table, in_turns

ROUNDS, TURNS = 8, 8


def new_table() -> Table:
    columns = ["case", "mode", "throughput", "p50, ms", "p99, ms", "RSS", "PSS"]
    return Table(columns, "throughput over the plain server's")


def checked(outcome: Outcome, server: Server) -> Outcome:
    if outcome.failed != 0:
        raise RuntimeError(f"{outcome.failed} requests failed: {server.log}")
    return outcome


def short_turn(load: Load) -> float:
    """Bytes a second. A machine's speed wanders too much for wrk's shortest run, which is a second."""
    load.resume()
    start, before = time.monotonic(), load.bytes_read()
    time.sleep(0.1)
    rate = (load.bytes_read() - before) / (time.monotonic() - start)
    load.pause()
    return rate


def throughputs(servers: Mapping[str, Server], new_load: Callable[[Server, int], Load]) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {mode: [] for mode in servers}
    for _ in range(ROUNDS):
        # Where a process's memory happens to lie changes its speed by a few percent.
        for server in servers.values():
            if isinstance(server, WebServer):
                server.restart()
        with ExitStack() as stack:
            loads = {mode: stack.enter_context(new_load(server, 30)) for mode, server in servers.items()}
            time.sleep(0.4)
            for each in loads.values():
                each.pause()
            for mode, own in in_turns({mode: partial(short_turn, each) for mode, each in loads.items()}, TURNS).items():
                rates[mode] += own
                loads[mode].resume()
                checked(loads[mode].stop(), servers[mode])
    return rates


def compare(table: Table, case: str, servers: Mapping[str, Server], path: str, body: bytes = b"") -> None:
    plain = servers["plain"]
    answer = plain.ask(path, body or None)[2]

    def new_load(server: Server, seconds: int) -> Load:
        return Load(server, path, [answer], seconds, body)

    def whole_second(server: Server) -> Outcome:
        return checked(new_load(server, 1).finish(), server)

    def memory(server: Server, figure: str) -> str:
        own = server.memory(figure)
        return f"{own / 1024:.0f} MiB" if server is plain else f"{own / plain.memory(figure):.2f}"

    rates = throughputs(servers, new_load)
    for mode, own in in_turns({mode: partial(whole_second, each) for mode, each in servers.items()}, 3).items():
        usual = f"{statistics.median(each.rate for each in own):,.0f}/s"
        table.add(
            case,
            mode,
            usual if mode == "plain" else Ratio(rates[mode], rates["plain"]),
            f"{statistics.median(each.p50_us for each in own) / 1e3:.2f}",
            f"{statistics.median(each.p99_us for each in own) / 1e3:.2f}",
            memory(servers[mode], "Rss"),
            memory(servers[mode], "Pss"),
        )


def allowing_all(folder: Path) -> Path:
    """A policy that stands for a container's filter."""
    macros = call("cc", "-E", "-dM", "-include", "sys/syscall.h", "-xc", "/dev/null")
    (folder / "policy").write_text("\n".join(re.findall(r"#define __NR_(\w+)", macros)))
    return folder / "policy"


def compare_backends(table: Table, name: str, make: Callable[[], WebServer], sizes: list[int], *options: str) -> None:
    with ExitStack() as stack:
        prefixes: dict[str, list[Word]] = {"plain": [], "plain again": []}
        prefixes |= {each: protected(each, *options) for each in BACKENDS}
        if options:
            prefixes["mprotect, with nothing to lock"] = protected("mprotect")
        policy = allowing_all(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        prefixes["process, under seccomp"] = protected("process", *options, "--system-calls", policy)
        servers = {mode: stack.enter_context(make()) for mode in prefixes}
        for mode, server in servers.items():
            server.start(prefixes[mode])
        for size in sizes:
            compare(table, f"{name}{size} KiB", servers, f"/{size}.txt")


def nginx() -> Table:
    table = new_table()
    compare_backends(table, "", Nginx, [1, 8, 64], "--safe", "openssl")
    return table


def apache() -> Table:
    table = new_table()
    for model in ("prefork", "event"):
        compare_backends(table, f"{model}, ", partial(Apache, model), [1, 64])
    return table


def example() -> Table:
    table = new_table()
    with ExitStack() as stack:
        servers = {
            mode: stack.enter_context(ExampleServer()) for mode in ("plain", "wrapped", "patched", "hardened", "ASan")
        }
        for mode, program in (("plain", "plain_server"), ("ASan", "asan_server")):
            servers[mode].start(["env", "COMPART_BACKEND=none"], BUILD / "benchmarks/studies" / program)
        for mode in ("wrapped", "patched", "hardened"):
            servers[mode].start()
        compart("apply", servers["patched"].pid, BUILD / "examples/fix.so")
        build_heartbeat_variants(servers["hardened"].folder / "checked")
        compart("harden", servers["hardened"].pid, "heartbeat", servers["hardened"].folder / "checked")
        compare(table, "inflate", servers, "/inflate", PACKED_TEXT)
        compare(table, "heartbeat", servers, "/heartbeat", b"5:hello")
    return table
