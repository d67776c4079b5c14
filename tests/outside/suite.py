"""What the tests that run other projects' programs share."""

import os
from pathlib import Path

from rig.build import has_protection_keys, protected, why_not_sealed
from support.driving import Case


class Suite(Case):
    backends = ("pkey", "mprotect", "sealed", "process")

    def source(self, package):
        folder = Path(os.environ.get("COMPART_SOURCES", "build/sources"), package).resolve()
        if not folder.is_dir():
            self.skipTest(f"{folder} is missing; tests/outside/fetch gets it")
        return folder

    def compile(self, name, *words):
        self.passed("cc", "-w", "-o", self.folder / name, *words)
        return self.folder / name

    def on_each_backend(self, check, counting=True):
        """Gives `check` the words that go before a command."""
        stats = self.folder / "stats"
        for backend in self.backends:
            with self.subTest(backend):
                if backend == "pkey" and not has_protection_keys():
                    self.skipTest("this CPU has no protection keys")
                if backend == "sealed" and why_not_sealed():
                    self.skipTest(why_not_sealed())
                stats.unlink(missing_ok=True)
                check(protected(backend, *(["--stats", stats] if counting else [])))

    def take_calls(self, library):
        """How many went through the gate since this was last asked."""
        calls = sum(each["calls"] for each in self.counts(library))
        (self.folder / "stats").unlink()
        return calls
