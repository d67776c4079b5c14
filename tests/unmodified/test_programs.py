import gzip
import sys

from rig.build import protected
from rig.web import sample_text
from support.driving import BACKEND, Case


class StockPrograms(Case):
    def gated(self, *words, **options):
        return self.passed(*protected(BACKEND, "--stats", self.folder / "stats"), *words, cwd=self.folder, **options)

    def check_gate_was_used(self, least_calls):
        counts = self.counts("zlib")
        self.assertGreaterEqual(sum(each["calls"] for each in counts), least_calls)
        self.assertEqual({(each["backend"], each["violations"]) for each in counts}, {(BACKEND, 0)})
        (self.folder / "stats").unlink()

    def test_cpython(self):
        for module in ("test_zlib", "test_gzip"):
            ended = self.gated(sys.executable, "-B", "-m", "unittest", f"test.{module}")
            self.assertRegex(ended.stderr, r"Ran [5-9]\d tests")
            self.check_gate_was_used(1_000)

    def test_git(self):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        origin, text = self.folder / "origin", sample_text(200_000)
        self.passed(*git, "init", origin)
        for version in range(3):
            for index in range(30):
                (origin / str(index)).write_bytes(text[version : index * 6_000 + 9])
            self.passed(*git, "-C", origin, "add", ".")
            self.passed(*git, "-C", origin, "commit", "-m", version)
        for words in (
            ["clone", "--no-local", "origin", "copy"],
            ["-C", "copy", "gc", "--aggressive"],
            ["-C", "copy", "fsck", "--strict"],
        ):
            self.assertNotIn("compart", self.gated(*git, *words).stderr)
            self.check_gate_was_used(200)
        self.assertEqual((self.folder / "copy/29").read_bytes(), (origin / "29").read_bytes())
        self.passed(*git, "-C", self.folder / "copy", "fsck", "--strict")

    def test_pigz(self):
        text = sample_text(1 << 20) * 3
        packed = self.gated("pigz", "-p", 4, "-n", input=text, text=False).stdout
        self.assertEqual(packed, self.passed("pigz", "-p", 4, "-n", input=text, text=False).stdout)
        self.assertEqual(gzip.decompress(packed), text)
        self.check_gate_was_used(50)
        self.assertEqual(self.gated("pigz", "-d", input=packed, text=False).stdout, text)
        self.check_gate_was_used(50)
