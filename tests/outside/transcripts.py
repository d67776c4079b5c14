"""What one of zlib's example programs does with some files."""

import gzip
import hashlib
import tempfile
from pathlib import Path

from rig.web import sample_text
from support.driving import run

TEXT = sample_text(1 << 20) * 3
PACKED = gzip.compress(TEXT, mtime=0)
FILES = {
    "text": TEXT,
    "lines": b"".join(TEXT[start : start + 4000] + b"\n" for start in range(0, 40_000, 4000)),
    "packed.gz": PACKED,
    "members.gz": PACKED + gzip.compress(b"", mtime=0) + gzip.compress(TEXT[:999], 1, mtime=0),
    "truncated.gz": PACKED[:30_000],
    "corrupt.gz": PACKED[:30_000] + bytes(100) + PACKED[30_100:],
}


def digest(content):
    return len(content), hashlib.sha256(content).hexdigest()


def transcript(program, steps, gate=(), after_each=lambda _step, _ended: None):
    """Runs the steps in one folder, where each finds the output of the last as the file `output`."""
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        for file, content in FILES.items():
            (folder / file).write_bytes(content)
        for step in steps:
            words, _, source = step.partition("<")
            given = (folder / source).read_bytes() if source else b""
            ended = run(*gate, program, *words.split(), input=given, text=False, cwd=folder)
            (folder / "output").write_bytes(ended.stdout)
            files = {each.name: digest(each.read_bytes()) for each in folder.iterdir()}
            results.append((ended.returncode, ended.stderr, files))
            after_each(step, ended)
        return results
