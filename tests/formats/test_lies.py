"""A library cannot lead a copy past the program's rows by changing the numbers that measure them."""

from rig.build import protected
from support.driving import BACKEND, Case, run

from .test_cases import BUILT

# In the order of lies.h.
REASONS = (
    "jpeg_has_multiple_scans: .*the field image_width was changed",
    "jpeg_has_multiple_scans: .*the field output_width was changed",
    "jpeg_has_multiple_scans: .*the field scale_num was changed",
    "jpeg_has_multiple_scans: .*the field out_color_space was changed",
    "jpeg_crop_scanline: .*the output's dimensions do not follow",
    "jpeg_suppress_tables: .*the field image_width was changed",
    "WebPCleanupTransparentArea: .*the field height was changed",
    "WebPCleanupTransparentArea: .*the length of the field argb was changed",
)


class Lies(Case):
    def misled(self, lie, backend=BACKEND, action="abort"):
        return run("env", f"COMPART_ON_VIOLATION={action}", *protected(backend), BUILT / "misled", lie)

    def test_the_truth_passes(self):
        ended = self.misled(0)
        self.assertEqual((ended.stdout, ended.stderr), ("intact intact intact\n", ""))

    def test_each_lie_is_a_violation(self):
        for lie, reason in enumerate(REASONS, start=1):
            with self.subTest(reason):
                self.assertEqual(self.misled(lie, backend="none").stdout, "overrun\n")
                ended = self.misled(lie)
                self.assertEqual(ended.stdout, "")
                self.assertRegex(ended.stderr, rf"violation in \w+:{reason}")

    def test_in_fail_mode_the_error_handler_is_called(self):
        for lie, reason in enumerate(REASONS, start=1):
            if reason.startswith("jpeg"):
                self.assertEqual(self.misled(lie, action="fail").stdout, "failed\n", reason)

    def test_so_it_is_if_the_library_crashes_while_it_sets_the_struct_up(self):
        crash = len(REASONS) + 1
        self.assertLess(self.misled(crash, backend="none").returncode, 0)
        ended = self.misled(crash, action="fail")
        self.assertEqual(ended.stdout, "failed\n", ended.stderr)
        self.assertIn("violation in jpeg:jpeg_CreateDecompress", ended.stderr)
