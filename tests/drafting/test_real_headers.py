"""Drafts of Debian's headers compile as they are, and one of them runs."""

import resource
import sys

from drafting.common import COMPILERS, Drafting, compile_together
from rig.build import jpeg_soname, protected
from support.driving import BACKEND

# With a function that the draft must describe.
HEADERS = [
    ("libz.so.1", "zlib.h", "deflate"),
    ("libzstd.so.1", "zstd.h zdict.h", "ZSTD_compressStream2"),
    ("libminizip.so.1", "minizip/unzip.h minizip/zip.h", "unzReadCurrentFile"),
    ("libpng16.so.16", "png.h", "png_set_read_fn"),
    ("libexpat.so.1", "expat.h", "XML_SetElementHandler"),
    ("libstb.so.0", "stb/stb_image.h", "stbi_info_from_callbacks"),
    (jpeg_soname(), "jpeglib.h", "jpeg_quality_scaling"),
    ("libwebp.so.7", "webp/decode.h webp/encode.h", "WebPGetInfo"),
    ("liblzma.so.5", "lzma.h", "lzma_crc32"),
    ("libbrotlidec.so.1", "brotli/decode.h", "BrotliDecoderDecompress"),
    ("libbrotlienc.so.1", "brotli/encode.h", "BrotliEncoderCreateInstance"),
    ("libbz2.so.1.0", "bzlib.h", "BZ2_bzCompress"),
    ("liblz4.so.1", "lz4frame.h", "LZ4F_decompress"),
    ("libarchive.so.13", "archive.h", "archive_read_data"),
    ("libsqlite3.so.0", "sqlite3.h", "sqlite3_open"),
]

USES_BZIP2 = """
import bz2, random
data = bytes(random.Random(1).choices(b"abcdefgh", k=200_000))
packer = bz2.BZ2Compressor(1)
packed = b"".join(packer.compress(data[at : at + 7_000]) for at in range(0, len(data), 7_000)) + packer.flush()
print(packed.hex(), bz2.decompress(packed) == data)
try:
    bz2.decompress(packed[:99] + b"damage" + packed[105:])
except OSError as error:
    print(error)
"""


class RealHeaders(Drafting):
    def test_the_drafts_compile_unchanged(self):
        for library, headers, function in HEADERS:
            with self.subTest(headers):
                draft = self.installed(self.folder / f"{library}.hpp", library, *headers.split())
                self.assertIn(function, draft.descriptions)
        for compiler in COMPILERS:
            with self.subTest(compiler):
                compile_together(compiler, sorted(self.folder.glob("*.hpp")))

    def test_sqlite_takes_under_five_seconds(self):
        # Of the CPU's time, which other tests do not disturb.
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        self.installed(self.folder / "sqlite.hpp", "libsqlite3.so.0", "sqlite3.h")
        self.assertLess(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, 5)

    def test_a_draft_of_bzlib_gives_the_same_bytes_as_plain(self):
        draft, preload = self.folder / "bz2.hpp", self.folder / "bz2.so"
        self.installed(draft, "libbz2.so.1.0", "bzlib.h")
        self.build_preload(draft, preload)
        plain = self.passed(sys.executable, "-c", USES_BZIP2).stdout
        self.assertIn(" True\nInvalid data stream", plain)
        for backend in (BACKEND, "process"):
            with self.subTest(backend):
                before = protected(backend, "--preload", preload, "--stats", self.folder / "stats")
                self.assertEqual(self.passed(*before, sys.executable, "-c", USES_BZIP2).stdout, plain)
                counts = self.counts("bz2")[-1]
                self.assertEqual(counts["backend"], backend)
                self.assertGreater(counts["calls"], 30)
