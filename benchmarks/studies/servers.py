"""Web servers under wrk. Every answer is compared with the plain server's."""

import statistics
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from rig.build import BUILD, compart, protected
from rig.example import PACKED_TEXT, ExampleServer, build_heartbeat_variants
from rig.load import Load, Outcome
from rig.server import Server
from rig.web import Apache, Nginx

from .results import BACKENDS, Ratio, Table, in_turns

ROUNDS = 9


def new_table() -> Table:
    return Table(["case", "mode", "throughput", "p50, ms", "p99, ms", "RSS", "PSS"], "throughput over the plain server's")


def load(server: Server, path: str, body: bytes, answer: bytes) -> Outcome:
    outcome = Load(server, path, [answer], 1, body).finish()
    if outcome.failed != 0:
        raise RuntimeError(f"{outcome.failed} requests failed: {server.log}")
    return outcome


def compare(table: Table, case: str, servers: Mapping[str, Server], path: str, body: bytes = b"") -> None:
    plain = servers["plain"]
    answer = plain.ask(path, body or None)[2]
    outcomes = in_turns({mode: partial(load, server, path, body, answer) for mode, server in servers.items()}, ROUNDS)
    rates = {mode: [each.rate for each in own] for mode, own in outcomes.items()}
    for mode, own in outcomes.items():
        is_plain = mode == "plain"
        table.add(
            case,
            mode,
            f"{statistics.median(rates[mode]):,.0f}/s" if is_plain else Ratio(rates[mode], rates["plain"]),
            f"{statistics.median(each.p50_us for each in own) / 1e3:.2f}",
            f"{statistics.median(each.p99_us for each in own) / 1e3:.2f}",
            *(
                f"{plain.memory(figure) / 1024:.0f} MiB" if is_plain else f"{servers[mode].memory(figure) / plain.memory(figure):.2f}"
                for figure in ("Rss", "Pss")
            ),
        )


def compare_backends(table: Table, name: str, make: Callable[[], Nginx | Apache], sizes: list[int], *options: str) -> None:
    with ExitStack() as stack:
        servers = {mode: stack.enter_context(make()) for mode in ["plain", *BACKENDS]}
        for mode, server in servers.items():
            server.start([] if mode == "plain" else protected(mode, *options))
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
        servers = {mode: stack.enter_context(ExampleServer()) for mode in ("plain", "wrapped", "patched", "hardened", "ASan")}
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
