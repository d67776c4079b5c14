"""Debian's programs for JPEG, WebP, xz and brotli give under compart run the bytes that they give plain."""

import random
import shutil
import sys
from pathlib import Path

from rig.build import protected
from support.driving import BACKEND, Case, run, without_notice_on_openssl

PILLOW = """
import hashlib, io, sys
from PIL import Image
picture = Image.open(sys.argv[1])
for options in (
    {"format": "JPEG", "progressive": True, "icc_profile": bytes(300), "subsampling": 1},
    {"format": "JPEG", "optimize": True, "qtables": [[9] * 64] * 2},
    {"format": "WEBP", "quality": 60, "exif": b"Exif"},
    {"format": "WEBP", "lossless": True},
    {"format": "WEBP", "save_all": True, "append_images": [picture.rotate(20), picture.rotate(50)]},
):
    file = io.BytesIO()
    picture.save(file, **options)
    again = Image.open(file)
    again.seek(getattr(again, "n_frames", 1) - 1)
    print(hashlib.sha256(file.getvalue() + again.tobytes()).hexdigest())
    try:
        Image.open(io.BytesIO(file.getvalue()[:-900])).load()
    except OSError as error:
        print(error)
"""


class Programs(Case):
    def setUp(self):
        super().setUp()
        noise = random.Random(1)
        pixels = bytes((x // 3 + y + noise.randrange(30)) % 256 for y in range(131) for x in range(3 * 203))
        self.picture = self.saved("picture.ppm", b"P6\n203 131\n255\n" + pixels)

    def saved(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def cut(self, file):
        content = bytearray(file.read_bytes()[: file.stat().st_size * 2 // 3])
        content[len(content) // 2] ^= 0xFF
        return self.saved("cut" + file.suffix, content)

    def same(self, library, *command, status=0, has_stable_errors=True):
        """Returns the output."""
        if shutil.which(command[0]) is None:
            self.skipTest(f"{command[0]} is not installed")
        stats, plain = self.folder / "stats", run(*command, text=False, cwd=self.folder)
        self.assertEqual(plain.returncode, status, plain.stderr)
        for action in ("abort", "fail"):
            with self.subTest(command, on_violation=action):
                stats.unlink(missing_ok=True)
                gate = ["env", f"COMPART_ON_VIOLATION={action}", *protected(BACKEND, "--stats", stats)]
                ended = run(*gate, *command, text=False, cwd=self.folder)
                ended.stderr = without_notice_on_openssl(ended.stderr)
                self.assertEqual(ended.returncode, status, ended.stderr)
                self.assertTrue(ended.stdout == plain.stdout, ended.stderr)
                self.assertEqual(
                    *(each.stderr if has_stable_errors else b"compart" in each.stderr for each in (ended, plain))
                )
                self.assertGreater(sum(each["calls"] for each in self.counts(library)), 0)
        return plain.stdout

    def test_cjpeg(self):
        scans, tables = self.saved("scans", b"0;1;2;"), self.saved("tables", b"7 " * 64)
        for options in (
            ["-progressive"],
            ["-arithmetic", "-grayscale"],
            ["-scans", scans, "-qtables", tables, "-sample", "2x1"],
            ["-optimize", "-restart", "1", "-icc", tables, "-verbose"],
        ):
            self.same("jpeg", "cjpeg", *options, self.picture)
        self.same("jpeg", "cjpeg", self.saved("empty", b""), status=1)

    def test_djpeg_and_jpegtran(self):
        file = self.saved("picture.jpg", self.same("jpeg", "cjpeg", self.picture))
        for options in (
            ["-verbose"],
            ["-colors", "40", "-gif"],
            ["-scale", "3/8", "-targa"],
            ["-rgb565", "-bmp"],
            ["-crop", "50x40+17+9"],
            ["-skip", "9,50", "-memsrc"],
            ["-map", self.saved("map", b"P3 2 1 255 0 0 0 200 9 9\n")],
        ):
            self.same("jpeg", "djpeg", *options, file)
        self.same("jpeg", "cjpeg", self.saved("picture.bmp", self.same("jpeg", "djpeg", "-os2", file)))
        for options in (
            ["-rotate", "90"],
            ["-flip", "horizontal", "-progressive"],
            ["-crop", "64x64+16+16", "-copy", "all"],
            ["-grayscale"],
        ):
            self.same("jpeg", "jpegtran", *options, file)
        self.same("jpeg", "djpeg", self.cut(file), status=2)
        self.same("jpeg", "djpeg", self.picture, status=1)

    def test_cwebp_and_dwebp(self):
        for options in (
            ["-lossless"],
            ["-mt", "-resize", "99", "0", "-crop", "3", "3", "150", "99"],
            ["-sharp_yuv", "-map", "1", "-print_psnr"],
        ):
            file = self.saved("picture.webp", self.same("webp", "cwebp", *options, self.picture, "-o", "-"))
            for more in (
                ["-ppm"],
                ["-yuv", "-incremental"],
                ["-pam", "-flip", "-mt"],
                ["-bmp", "-external_memory", "1"],
            ):
                self.same("webp", "dwebp", file, *more, "-o", "-")
        failure = run("dwebp", self.folder / "missing").returncode  # it differs between versions
        self.assertNotEqual(failure, 0)
        self.same("webp", "dwebp", self.cut(file), "-o", "-", status=failure)
        self.same(
            "jpeg",
            "cwebp",
            "-metadata",
            "all",
            self.saved("picture.jpg", self.passed("cjpeg", self.picture, text=False).stdout),
            "-o",
            "-",
        )

    def test_xz(self):
        for options in (
            ["--format=lzma", "-0"],
            ["--delta=dist=3", "--lzma2=preset=0"],
            ["-0", "-T2", "--block-size=20000"],
        ):
            file = self.saved("picture.xz", self.same("lzma", "xz", "-c", *options, self.picture))
            self.same("lzma", "xz", "-dc", "-T2", file)
        self.same("lzma", "xz", "--list", "-vv", self.saved("twice.xz", 2 * file.read_bytes()))
        self.same("lzma", "xz", "-dc", self.cut(file), status=1)

    def test_brotli(self):
        """Debian's brotli command has its own copy of the library, and woff2's programs have the shared one."""
        fonts = sorted(Path("/usr/share/fonts/truetype/dejavu").glob("*.ttf"), key=lambda each: each.stat().st_size)
        if not fonts or shutil.which("woff2_compress") is None:
            self.skipTest("woff2 or the DejaVu fonts are not installed")
        font = self.saved("font.ttf", fonts[0].read_bytes())
        convert = 'woff2_$0 "$1" >/dev/null && exec cat "$2"'
        packed = self.saved(
            "packed.woff2", self.same("brotlienc", "sh", "-c", convert, "compress", font, font.with_suffix(".woff2"))
        )
        self.same("brotlidec", "sh", "-c", convert, "decompress", packed, packed.with_suffix(".ttf"))
        self.same(
            "brotlidec",
            "woff2_decompress",
            self.saved("bad.woff2", packed.read_bytes()[:9000] + bytes(packed.stat().st_size - 9000)),
            status=1,
        )

    def test_debians_pillow(self):
        if run(sys.executable, "-c", "import PIL").returncode != 0:
            self.skipTest("python3-pil is not installed")
        self.same("jpeg", sys.executable, "-c", PILLOW, self.picture)
        self.assertGreater(self.counts("webp")[0]["calls"], 0)

    def test_cpythons_tests_of_lzma(self):
        if run(sys.executable, "-c", "import test.test_lzma").returncode != 0:
            self.skipTest("CPython's test suite is not installed")
        self.same("lzma", sys.executable, "-B", "-m", "unittest", "test.test_lzma", has_stable_errors=False)
