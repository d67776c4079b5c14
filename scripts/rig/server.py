"""A server in the foreground, with a folder of its own."""

import http.client
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from .build import Word


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    limit = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > limit:
            raise TimeoutError(f"waited {seconds} s for {condition}")
        time.sleep(0.02)


def state_and_parent_of(pid: int) -> tuple[str, int]:
    state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    return state, int(parent)


def state_of(pid: int) -> str:
    """The kernel's letter: S while it waits, T when stopped, Z when it has ended."""
    return state_and_parent_of(pid)[0]


def children_of(pid: int) -> list[int]:
    found = []
    for each in (int(folder.name) for folder in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            state, parent = state_and_parent_of(each)
            if parent == pid and state != "Z":
                found.append(each)
    return sorted(found)


def family_of(pid: int) -> list[int]:
    return [pid, *(each for child in children_of(pid) for each in family_of(child))]


def installed(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        raise FileNotFoundError(f"{name} is not installed")
    return found


class Server:
    scheme = "http"

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="compart-"))
        # Workers may run as another user.
        self.folder.chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def stop(self) -> None:
        if self.process is not None:
            self.process.terminate()
            self.process.wait(60)

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def pid(self) -> int:
        assert self.process is not None
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def url(self, path: str) -> str:
        return f"{self.scheme}://127.0.0.1:{self.port}{path}"

    def launch(self, command: Sequence[Word]) -> None:
        with (self.folder / "log").open("ab") as log:
            # In a session of its own, since Apache signals its whole group.
            self.process = subprocess.Popen(
                [str(each) for each in command], stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self.is_listening)

    def is_listening(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            raise RuntimeError(f"the server ended: {self.log}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, path: str, body: bytes | None = None) -> tuple[int, dict[str, str], bytes]:
        link = (
            http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=ssl.create_default_context(cafile=self.folder / "cert.pem")
            )
            if self.scheme == "https"
            else http.client.HTTPConnection("127.0.0.1", self.port)
        )
        with closing(link):
            link.request("GET" if body is None else "POST", path, body, {"Accept-Encoding": "gzip"})
            answer = link.getresponse()
            return answer.status, dict(answer.getheaders()), answer.read()

    def memory(self, figure: str = "Rss") -> int:
        """In KiB, summed over the server's processes and their helpers."""
        return sum(
            int(line.split()[1])
            for each in family_of(self.pid)
            for line in Path(f"/proc/{each}/smaps_rollup").read_text().splitlines()
            if line.startswith(figure + ":")
        )
