"""Programs that use the wrapped libraries: the tests' own, and the examples and tools that Debian ships."""

import contextlib
import gzip
import hashlib
import lzma
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).parents[2]
DOCS = Path("/usr/share/doc")
LINKED = {"zlib": "z", "zstd": "zstd", "minizip": "minizip", "png": "png16", "expat": "expat", "stb_image": "stb"}
LINKED |= {"jpeg": "jpeg", "webp": "webp", "lzma": "lzma", "brotli": "brotlienc brotlidec"}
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
# The same for programs that are installed.
PROGRAMS = {
    "jpeg": "cjpeg -progressive picture.ppm; djpeg -colors 40 -gif picture.jpg; djpeg -crop 50x40+17+9 picture.jpg; "
            "jpegtran -rotate 90 picture.jpg",
    "webp": "cwebp -lossless picture.ppm -o -; cwebp -resize 99 0 -crop 3 3 150 99 picture.ppm -o -; "
            "dwebp picture.webp -ppm -o -; dwebp picture.webp -yuv -incremental -o -",
    "lzma": "xz -c -0 -T2 --block-size=20000 text; xz -c --delta=dist=3 --lzma2=preset=0 text; xz -dc packed.xz; "
            "xz --list -vv packed.xz",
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
    pixels = bytes((x // 3 + y + numbers.randrange(30)) % 256 for y in range(131) for x in range(3 * 203))
    (folder / "picture.ppm").write_bytes(b"P6\n203 131\n255\n" + pixels)
    (folder / "packed.xz").write_bytes(lzma.compress(text, preset=0))
    for command in (
        "zstd -q text -o packed.zst",
        "cjpeg -outfile picture.jpg picture.ppm",
        "cwebp -quiet picture.ppm -o picture.webp",
    ):
        if shutil.which(command.split()[0]):
            subprocess.run(command.split(), cwd=folder, check=True)


def build(source, library, folder):
    program = folder / source.stem
    if not program.exists():
        linked = [f"-l{each}" for each in LINKED[library].split()]
        flags = ["-w", "-D_GNU_SOURCE", "-I/usr/include/minizip", *linked, "-lz", "-lm"]
        subprocess.run(["cc", source, *flags, "-o", program], check=True)
    return str(program)


def workloads_for(libraries, folder):
    inputs = folder / "inputs"
    write_inputs(inputs)
    for library in libraries:
        for source in TESTS.glob(f"*/uses_{library}.c"):
            program = build(source, library, folder)
            cases = subprocess.run([program], capture_output=True, text=True, check=True).stdout.split()
            yield from (Workload((program, each), inputs) for each in cases)
        package, runs = EXAMPLES.get(library, ("", ""))
        for name, *words in (each.split() for each in runs.split(";") if each):
            if (source := DOCS / package / "examples" / f"{name}.c").exists():
                yield Workload((build(source, library, folder), *words), inputs)
            else:
                print(f"Skipped {name}: there is no {source}.")
        for words in (each.split() for each in PROGRAMS.get(library, "").split(";") if each):
            if shutil.which(words[0]):
                yield Workload(tuple(words), inputs)
            else:
                print(f"Skipped {words[0]}: it is not installed.")
