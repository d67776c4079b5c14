"""Programs that use the wrapped libraries: the tests' own, and the examples that Debian ships."""

import contextlib
import gzip
import hashlib
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

USES = Path(__file__).parents[2] / "unmodified"
DOCS = Path("/usr/share/doc")
LINKED = {"zlib": "z", "zstd": "zstd", "minizip": "minizip", "png": "png16", "expat": "expat", "stb_image": "stb"}
# The package, and for each run a program with its arguments. A word after < is its standard input.
EXAMPLES = {
    "zlib": ("zlib1g-dev", "example; zpipe <text; gun <text.gz; fitblk 2000 <text; minigzip text; minigzip -d copy.gz; "
             "gzjoin text.gz copy.gz; gzappend copy.gz text"),
    "zstd": ("libzstd-dev", "simple_compression text; simple_decompression packed.zst; streaming_compression text; "
             "streaming_decompression packed.zst; dictionary_compression text document.xml; "
             "dictionary_decompression packed.zst document.xml; multiple_simple_compression text document.xml"),
    "png": ("libpng-dev", "pngtest picture.png written.png"),
    "expat": ("libexpat1-dev", "outline <document.xml"),
}  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    behaviour: tuple  # the exit status, standard output, and the files that it left
    errors: str
    seconds: float


@dataclass(frozen=True)
class Workload:
    words: tuple
    inputs: Path

    def __str__(self):
        return " ".join([Path(self.words[0]).name, *self.words[1:]])

    def run(self, *before, seconds=600, **variables):
        words = [each for each in self.words if not each.startswith("<")]
        source = next((self.inputs / each[1:] for each in self.words if each.startswith("<")), os.devnull)
        with tempfile.TemporaryDirectory(dir=self.inputs.parent) as scratch:
            folder, errors = Path(shutil.copytree(self.inputs, f"{scratch}/work")), Path(scratch, "errors")
            with open(source, "rb") as stdin, open(folder / "stdout", "wb") as stdout, open(errors, "wb") as stderr:
                streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
                environment = {**os.environ, "TMPDIR": scratch, **variables}
                child = subprocess.Popen([*before, *words], cwd=folder, env=environment, process_group=0, **streams)
            started = time.monotonic()
            try:
                child.wait(seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
            files = [each for each in sorted(folder.iterdir()) if each.is_file()]
            digests = [(each.name, hashlib.sha256(each.read_bytes()).digest()) for each in files]
            return Outcome((child.wait(), *digests), errors.read_text(errors="replace"), time.monotonic() - started)


def write_inputs(folder):
    folder.mkdir()
    numbers = random.Random(1)
    text = "".join(f"{numbers.randrange(3000)} " for _ in range(40_000)).encode()
    (folder / "text").write_bytes(text)
    for name in ("text.gz", "copy.gz"):
        (folder / name).write_bytes(gzip.compress(text, mtime=0))
    (folder / "document.xml").write_text("<list>" + '<item name="a">text</item>' * 400 + "</list>")
    if (picture := DOCS / "libpng-dev/examples/pngtest.png").exists():
        shutil.copy(picture, folder / "picture.png")
    if shutil.which("zstd"):
        subprocess.run(["zstd", "-q", folder / "text", "-o", folder / "packed.zst"], check=True)


def build(source, library, folder):
    program = folder / source.stem
    if not program.exists():
        flags = ["-w", "-D_GNU_SOURCE", "-I/usr/include/minizip", f"-l{LINKED[library]}", "-lz", "-lm"]
        subprocess.run(["cc", source, *flags, "-o", program], check=True)
    return str(program)


def workloads_for(libraries, folder):
    inputs = folder / "inputs"
    write_inputs(inputs)
    for library in libraries:
        if (source := USES / f"uses_{library}.c").exists():
            program = build(source, library, folder)
            cases = subprocess.run([program], capture_output=True, text=True, check=True).stdout.split()
            yield from (Workload((program, each), inputs) for each in cases)
        package, runs = EXAMPLES.get(library, ("", ""))
        for name, *words in (each.split() for each in runs.split(";") if each):
            if (source := DOCS / package / "examples" / f"{name}.c").exists():
                yield Workload((build(source, library, folder), *words), inputs)
            else:
                print(f"Skipped {name}: there is no {source}.")
