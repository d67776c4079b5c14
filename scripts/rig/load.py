"""Load from wrk, with every answer checked."""

import json
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .server import Server, wait_until


@dataclass
class Outcome:
    requests: int
    failed: int
    seconds: float
    p50_us: int
    p99_us: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


class Load:
    """Any of `answers` is right. With a `body` the requests are POSTs."""

    def __init__(
        self, server: Server, path: str, answers: list[bytes], seconds: int, body: bytes = b"", connections: int = 16
    ) -> None:
        folder = Path(tempfile.mkdtemp(dir=server.folder))
        files = [folder / str(index) for index in range(len(answers) + 1)]
        for file, content in zip(files, [body, *answers], strict=True):
            file.write_bytes(content)
        options = f"--threads 1 --connections {connections} --duration {seconds}s --timeout 60s".split()
        script = Path(__file__).with_name("load.lua")
        self.process = subprocess.Popen(
            ["wrk", *options, "--script", script, server.url(path), "--", *files], stdout=subprocess.PIPE, text=True
        )

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        # The queue fills. And until its first thread has woken, wrk would not end on SIGINT.
        time.sleep(0.04)

    def bytes_read(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])

    def wait_for_answers(self) -> None:
        before = self.bytes_read()
        wait_until(lambda: self.bytes_read() > before + (64 << 10))

    def finish(self) -> Outcome:
        return Outcome(**json.loads(self.process.communicate()[0].splitlines()[-1]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def stop(self) -> Outcome:
        self.process.send_signal(signal.SIGINT)
        return self.finish()
