"""A program that answers each line with one, and "pid" with its number."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from .build import Word


class Dialogue:
    def __init__(self, words: Sequence[Word]) -> None:
        self.errors = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            [str(each) for each in words], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, text=True
        )
        self.pid = int(self("pid"))

    def __call__(self, line: Word) -> str:
        """Raises EOFError if the program ends instead."""
        assert self.process.stdout is not None
        print(line, file=self.process.stdin, flush=True)
        answer: str = self.process.stdout.readline()
        if not answer:
            raise EOFError(f"the program ended with {self.process.wait()}: {self.log}")
        return answer.strip()

    @property
    def log(self) -> str:
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.errors.closed:
            return
        with suppress(BrokenPipeError):
            self.process.communicate(timeout=60)
        self.errors.close()
