"""What pkey and sealed cost in instructions and in memory. Neither is a time, so an emulated CPU will do."""

import json
import os
import sys
import tempfile
import zlib
from pathlib import Path

from rig.build import BUILD, protected, why_not_sealed
from rig.debian_builds import call
from rig.dialogue import Dialogue
from rig.load import Load
from rig.web import Nginx, sample_text

MODES = ("plain", "pkey", "sealed")


def instructions(mode: str, message: Path) -> list[int]:
    program = BUILD / "benchmarks" / ("plain_peer" if mode == "plain" else "wrapped_peer")
    with Dialogue(["env", f"COMPART_BACKEND={mode}", program]) as workload:
        workload(f"load {message}")
        return [int(workload(f"steps {action}")) for action in ("call", "unpack")]


def memory_of_nginx(mode: str) -> list[int]:
    with Nginx() as server:
        server.start(protected(mode, "--safe", "openssl") if mode != "plain" else [])
        Load(server, "/1.txt", [server.ask("/1.txt")[2]], 5).finish()
        return [server.memory(figure) for figure in ("Rss", "Pss")]


def count() -> list[list[int]]:
    """For each of the modes."""
    if why_not_sealed():
        variables = [f"{name}={os.environ[name]}" for name in ("COMPART_BUILD", "PYTHONPATH")]
        emulate = (Path(__file__).parents[2] / "tests/emulate", "--kernel", "linux-image-6.12-amd64")
        printed = call(*emulate, "env", *variables, sys.executable, "-B", "-m", "studies.counts")
        counted: list[list[int]] = json.loads(printed.splitlines()[-1])
        return counted
    with tempfile.NamedTemporaryFile(buffering=0) as message:
        message.write(zlib.compress(sample_text(1024)))
        return [instructions(mode, Path(message.name)) + memory_of_nginx(mode) for mode in MODES]


if __name__ == "__main__":
    if reason := why_not_sealed():
        sys.exit(reason)
    print(json.dumps(count()))
