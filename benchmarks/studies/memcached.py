"""Debian's memcached under memcaslap, while a patch of sendmsg is applied and reverted over and over."""

import os
import re
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial

from rig.build import BUILD, compart, protected
from rig.server import Server, installed

from .results import Ratio, Table, in_turns

ITEMS = 10_000


class Memcached(Server):
    def say(self, request: bytes) -> bytes:
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            link.sendall(request + b"quit\r\n")
            return b"".join(iter(partial(link.recv, 1 << 16), b""))

    def requests(self) -> int:
        return sum(map(int, re.findall(rb"STAT cmd_[gs]et (\d+)", self.say(b"stats\r\n"))))

    def items_intact(self) -> int:
        return sum(self.say(b"get kept%d\r\n" % each).endswith(b"\r\n%08d\r\nEND\r\n" % each) for each in range(ITEMS))


def rate(server: Memcached, is_patched: bool) -> float:
    if is_patched:
        compart("apply", server.pid, BUILD / "benchmarks/studies/counted_sends.so")
    time.sleep(0.05)
    start, before = time.monotonic(), server.requests()
    time.sleep(0.3)
    found = (server.requests() - before) / (time.monotonic() - start)
    if is_patched:
        compart("revert", server.pid, "counted_sends")
    return found


def study() -> Table:
    table = Table(["case", "throughput", "unpatched", "items intact"], "throughput over the unpatched server's")
    with Memcached() as server:
        user = ["--user", "root"] if os.geteuid() == 0 else []
        options = f"--listen 127.0.0.1 --port {server.port} --memory-limit 2048 --threads 2".split()
        server.launch([*protected("auto", "--control"), installed("memcached"), *options, *user])
        server.say(b"".join(b"set kept%d 0 0 8 noreply\r\n%08d\r\n" % (each, each) for each in range(ITEMS)))
        words = f"memcaslap --servers 127.0.0.1:{server.port} --threads 1 --concurrency 16 --fixed_size 64 --time 120s"
        with subprocess.Popen(words.split(), stdout=subprocess.DEVNULL) as load:
            try:
                rates = in_turns({"plain": partial(rate, server, False), "patched": partial(rate, server, True)}, 61)
            finally:
                with suppress(ProcessLookupError):
                    load.kill()
        if "a thread has sent" not in server.log:
            raise RuntimeError("the patch was not reached")
        usual = f"{sum(rates['plain']) / len(rates['plain']):,.0f}/s"
        table.add(
            "sendmsg patched", Ratio(rates["patched"], rates["plain"]), usual, f"{server.items_intact():,} of {ITEMS:,}"
        )
    return table
