"""The example server, and the libraries that are built for hardening."""

import gzip
import shlex
from collections.abc import Sequence
from pathlib import Path

from .build import BUILD, Word, compart
from .server import Server

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = "".join(f"{each}\n" for each in range(2_000)).encode()
PACKED_TEXT = gzip.compress(TEXT)


class ExampleServer(Server):
    def start(self, prefix: Sequence[Word] = (), program: Path = BUILD / "examples/server") -> None:
        (self.folder / "key").write_text("a key that nobody may see")
        self.launch([*prefix, program, self.folder / "key", self.port])


def build_heartbeat_variants(output: Path) -> None:
    workload = shlex.join(["python3", "-B", "-m", "rig.example"])
    source = EXAMPLES / "server/heartbeat.c"
    compart("variants", source, "--library", "heartbeat", "--workload", workload, "--runs", 1, "--output", output)


def build_image_variants(output: Path, images: Sequence[Path], *options: Word) -> str:
    workload = shlex.join(map(str, [BUILD / "examples/decode", *images]))
    source = EXAMPLES / "images/stb_image.c"
    return compart(
        "variants", source, "--library", "stb_image", "--workload", workload, "--output", output, *options, "--", "-lm"
    )


def images_in(folder: Path, suffix: str) -> list[Path]:
    return sorted(each for each in folder.rglob(f"*.{suffix}") if not each.is_symlink())


# The workload for the heartbeat library.
if __name__ == "__main__":
    with ExampleServer() as server:
        server.start()
        for _ in range(20):
            assert server.ask("/heartbeat", b"5:hello")[2] == b"hello"
