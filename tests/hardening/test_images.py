import os
from pathlib import Path

from rig.build import BUILD
from rig.example import build_image_variants, images_in
from support.driving import Case


class RealImages(Case):
    def decoded(self, images, *variables):
        ended = self.passed("env", *variables, BUILD / "examples/decode", *images)
        self.assertNotIn("violation", ended.stderr)
        return ended.stdout.splitlines()[:-1]

    def test_no_false_alarm_and_the_same_pixels(self):
        folder = Path(os.environ.get("COMPART_IMAGES") or self.folder)
        png, jpeg = images_in(folder, "png"), images_in(folder, "jpg")[::4]
        if min(len(png), len(jpeg)) < 200:
            self.skipTest("there are no images; tests/run unpacks them from Debian's povray packages")
        plain = self.decoded(png + jpeg, "COMPART_BACKEND=none")
        self.assertGreater(sum("x3 " in each for each in plain), 400)
        for method in ("checks", "combination"):
            build_image_variants(self.folder / method, png[:5] + jpeg[:5], "--by", method, "--runs", 1)
            self.assertEqual(self.decoded(png + jpeg, f"COMPART_STB_IMAGE_HARDEN={self.folder / method}"), plain)
