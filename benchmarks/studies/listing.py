"""How long compart ps takes for 200 processes, one of them stopped."""

import os
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack

from rig.build import compart, protected
from rig.server import wait_until

from .results import Table

COUNT = 200


def seconds(*words: str) -> float:
    start = time.perf_counter()
    compart(*words)
    return time.perf_counter() - start


def study() -> Table:
    table = Table(["processes", "compart ps, s: median", "longest", "over compart status of each in turn"])
    with ExitStack() as stack:
        words = [*map(str, protected("mprotect", "--control")), "pigz", "--test"]
        started = [
            stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL))
            for _ in range(COUNT)
        ]
        for each in started:
            stack.callback(each.kill)
        wait_until(lambda: compart("ps").count(" zlib ") >= COUNT)
        in_turn = sum(seconds("status", str(each.pid)) for each in started)
        os.kill(started[0].pid, signal.SIGSTOP)
        times = [seconds("ps") for _ in range(21)]
    table.add(
        COUNT, f"{statistics.median(times):.2f}", f"{max(times):.2f}", f"{statistics.median(times) / in_turn:.2f}"
    )
    return table
