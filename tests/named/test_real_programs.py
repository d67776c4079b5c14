"""Debian's programs give the same bytes with their libraries gated by name, and with no option at all."""

import os
import pty
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

from rig.build import BUILD, protected
from rig.web import sample_text
from support.driving import BACKEND, Case, run

PILLOW = Path(os.environ.get("COMPART_PILLOW", ""))
FFMPEG = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=duration=1:size=160x120", "-fflags", "+bitexact"]


def soname(program, name):
    return re.search(rf"lib{name}\.so[.\d]*", run("ldd", shutil.which(program)).stdout)[0]


class RealProgram(Case):
    def setUp(self):
        super().setUp()
        (self.folder / "in.ppm").write_bytes(b"P6 96 64 255\n" + random.Random(1).randbytes(96 * 64 * 3))
        text = "BT /F 20 Tf 9 40 Td (Some words) Tj ET"
        font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        (self.folder / "in.pdf").write_text(
            "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
            f"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 150 90]/Contents 4 0 R/Resources{font}>>endobj\n"
            f"4 0 obj<</Length {len(text)}>>stream\n{text}\nendstream endobj\ntrailer<</Root 1 0 R>>\n"
        )

    def same(self, words, gated=(), wrapped=(), given=b"", code=0, notes=""):
        """`notes` matches all that compart may say."""
        if shutil.which(words[0]) is None:
            self.skipTest(f"{words[0]} is missing")
        stats = self.folder / "stats"
        stats.unlink(missing_ok=True)
        options = [word for each in gated for word in ("--gate", soname(words[0], each))]
        plain, got = (
            run(*prefix, *words, input=given, text=False, cwd=self.folder)
            for prefix in ([], protected(BACKEND, "--stats", stats, *options))
        )
        self.assertEqual(plain.returncode, code, plain.stderr)
        self.assertTrue(plain.stdout or plain.stderr)
        said = re.findall(rb"compart: .*\n", got.stderr)
        self.assertRegex(b"".join(said).decode(), rf"\A{notes}\Z")
        self.assertEqual((got.returncode, re.sub(rb"compart: .*\n", b"", got.stderr)), (code, plain.stderr))
        self.assertTrue(got.stdout == plain.stdout, "the output differs")
        for name in (*gated, *wrapped):
            counts = self.counts(name)
            self.assertGreater(sum(each["calls"] for each in counts), 0, name)
            self.assertEqual({(each["backend"], each["violations"]) for each in counts}, {(BACKEND, 0)})
        return got.stdout


class GatedByName(RealProgram):
    def test_xmllint(self):
        document = b"<a>" + b"".join(b'<b n="%d">text &amp; more</b>' % each for each in range(5_000)) + b"</a>"
        for options in (["--format"], ["--xpath", "//b[@n mod 7 = 0]"], ["--sax"], ["--stream", "--debug"]):
            self.same(["xmllint", *options, "-"], ["xml2"], given=document)
        (self.folder / "in.xml.xz").write_bytes(self.passed("xz", input=document, text=False).stdout)
        self.same(["xmllint", "in.xml.xz"], ["xml2", "lzma"])

    def test_libxml2_knows_its_own_error_handler(self):
        (self.folder / "bad.xml").write_text("<a>\n<b x=1></a>")
        self.same(["xmllint", "bad.xml"], ["xml2"], code=1)
        self.same([BUILD / "tests/named/own_error_handler"], ["xml2"])

    def test_sqlite3(self):
        script = b"""create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 9000)
            select i, printf('%x', i * i) s from n; create index by_s on t(s);
            select sha3(group_concat(s)) = x'', sum(i) from t group by i % 9; select * from t order by s limit 50;"""
        self.same(["sqlite3"], ["sqlite3"], given=script)

    def test_xz_with_threads(self):
        packed = self.same(["xz", "-T2", "-1", "--block-size=100000"], ["lzma"], given=sample_text(1 << 20))
        self.assertEqual(self.same(["xz", "-T2", "-d"], ["lzma"], given=packed), sample_text(1 << 20))

    def test_graphicsmagick(self):
        for kind in ("jpeg", "tiff", "webp"):
            written = ["gm", "convert", "in.ppm", "-write", f"out.{kind}", "ppm:-"]
            self.same(written, [kind])
            gated = (self.folder / f"out.{kind}").read_bytes()
            self.passed(*written, cwd=self.folder, text=False)
            self.assertEqual((self.folder / f"out.{kind}").read_bytes(), gated)
            self.same(["gm", "convert", f"out.{kind}", "ppm:-"], [kind])

    def test_an_error_that_jumps_out_of_libjpeg(self):
        (self.folder / "bad.jpg").write_bytes(b"\xff\xd8\xff\xc0" + bytes(400))
        self.same(["gm", "convert", "bad.jpg", "ppm:-"], ["jpeg"], code=1)

    def test_a_library_by_name_calls_libpng_and_takes_its_jumps(self):
        name = "GraphicsMagick-Q16"
        picture = self.same(["gm", "convert", "in.ppm", "png:-"], [name], ["png"])
        (self.folder / "cut.png").write_bytes(picture[:2_000])
        self.same(["gm", "convert", "cut.png", "ppm:-"], [name], ["png"], code=1)

    def test_pdftoppm(self):
        for options in ([], ["-png"], ["-jpeg"]):
            self.same(["pdftoppm", *options, "in.pdf"], ["poppler", "freetype"])

    def test_ffmpeg(self):
        film = self.same([*FFMPEG, "-c:v", "mpeg4", "-threads", "2", "-f", "nut", "-"], ["avcodec"])
        self.same(["ffmpeg", "-v", "error", "-threads", "2", "-i", "-", "-f", "framecrc", "-"], ["avcodec"], given=film)


class WithNoOption(RealProgram):
    def test_graphicsmagick(self):
        picture = self.same(["gm", "convert", "in.ppm", "png:-"], wrapped=["png", "zlib"])
        self.same(["gm", "convert", "png:-", "ppm:-"], wrapped=["png", "zlib"], given=picture)

    def test_ffmpeg(self):
        self.same([*FFMPEG, "-c:v", "png", "-f", "nut", "-"], wrapped=["zlib"], notes="(.*is not gated.*\n)*")

    def test_pdftoppm(self):
        self.same(["pdftoppm", "-png", "in.pdf"], wrapped=["png", "expat"])

    def test_fc_list(self):
        self.same(["fc-list"], wrapped=["expat"])

    def test_node(self):
        script = (
            "z = require('zlib'); console.log(z.gzipSync(z.gunzipSync(z.gzipSync('text'.repeat(999)))).toString('hex'))"
        )
        self.same(["node", "-e", script], notes="(compart: a copy of .* is not gated.*node has a definition.*\n)*")

    def test_pillow_from_its_wheel(self):
        if not (PILLOW / "pillow.libs").is_dir():
            self.skipTest("Pillow's wheel is missing; tests/run fetches it")
        script = f"""if True:
            import io, sys, zlib
            sys.path.insert(0, {str(PILLOW)!r})
            from PIL import Image, ImageDraw, ImageFont
            picture = Image.open("in.ppm")
            ImageDraw.Draw(picture).text((2, 2), "text", font=ImageFont.load_default(20))
            for kind, options in [("png", {{}}), ("jpeg", {{}}), ("webp", {{}}), ("tiff", {{"compression": "zstd"}})]:
                picture.save(saved := io.BytesIO(), kind, **options)
                print(zlib.crc32(saved.getvalue()), zlib.crc32(Image.open(saved).tobytes()))"""
        self.same([sys.executable, "-c", script], wrapped=["zlib"], notes="(compart: a copy of .*pillow.libs.*\n)+")
        ended = run(*protected("process"), sys.executable, "-c", script, cwd=self.folder)
        self.assertEqual((ended.returncode, ended.stdout), (1, ""))
        self.assertRegex(ended.stderr, "would go round the gate: .*pillow.libs")


class OnATerminal(Case):
    def said(self, *words, options=(), backend=BACKEND):
        ours, theirs = pty.openpty()
        subprocess.run(
            [*protected(backend, *options), *words], input=b"text", stdout=subprocess.PIPE, stderr=theirs, check=True
        )
        os.write(theirs, b".")
        said = os.read(ours, 4_096).decode()
        while not said.endswith("."):
            said += os.read(ours, 4_096).decode()
        os.close(ours)
        os.close(theirs)
        return said[:-1]

    def test_a_program_that_gated_nothing_is_named(self):
        for program in ("gzip", "cat"):
            self.assertRegex(self.said(program), rf'\Acompart: "{program}" made no call through a gate[^\n]*\n\Z')

    def test_a_launcher_speaks_only_for_itself(self):
        said = self.said("bash", "-c", "pigz; :")
        self.assertIn("made no call through a gate itself", said)
        self.assertNotIn("nothing was protected", said)

    def test_so_is_one_with_nothing_in_safe(self):
        self.assertIn("had nothing in SAFE", self.said("pigz"))
        self.assertIn("had nothing in SAFE", self.said("xz", options=["--gate", "liblzma.so.5"]))

    def test_nothing_is_said_where_something_was_protected(self):
        self.assertEqual(self.said("pigz", backend="process"), "")
        named = BUILD / "tests/named"
        self.assertEqual(
            self.said(named / "pried", "callback_with_access", named, options=["--gate", "libprying.so.1"]), ""
        )

    def test_nothing_is_said_to_a_pipe_or_by_a_child(self):
        self.assertEqual(self.passed(*protected(BACKEND), "true").stderr, "")
        self.assertEqual(self.said("bash", "-c", "cat; cat; :").count("compart: "), 1)
