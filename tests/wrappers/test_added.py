"""What users added to a shipped wrapper of the first release still compiles."""

import re
import unittest
from pathlib import Path

from support.driving import run
from tree.test_docs import compile_cpp

ROOT = Path(__file__).parents[2]
RELEASE = "c905e10927d7674c2ad4f29fdb240ba004c7b634"

OWN_LINES = """
COMPART_STRUCT(png, row_info, png_row_info,
  (width, value) (rowbytes, value) (color_type, value) (bit_depth, value) (channels, value) (pixel_depth, value));
COMPART_CALLBACK(png, free_hook, png_free_ptr, (uses(png))(opaque), cannot_fail);
COMPART_WRAP(zstd, ZSTD_getBlockSize, (uses(cctx)), fails_with(0));
static_assert(compart::detail::wrapper_of<&ZSTD_getBlockSize>::function->type.parameters.count == 1);
"""


def described(wrapper):
    return set(re.findall(r"^COMPART_WRAP\((\w+), *(\w+)", wrapper, re.M))


class Added(unittest.TestCase):
    def test_only_lines_for_functions_that_are_now_shipped_are_skipped(self):
        includes, gained = [], set()
        for header in sorted((ROOT / "wrappers/compart").glob("*.hpp")):
            if not (now := described(header.read_text())):
                continue
            released = run("git", "-C", ROOT, "show", f"{RELEASE}:{header.relative_to(ROOT)}")
            if released.returncode != 0:
                self.skipTest(f"the release's wrappers are not in git's history: {released.stderr}")
            includes.append(f"#include <compart/{header.name}>\n")
            gained |= now - described(released.stdout)
        self.assertGreater(len(gained), 100)
        lines = [f"COMPART_WRAP({library}, {name}, (), cannot_fail);\n" for library, name in sorted(gained)]
        ended = compile_cpp("".join([*includes, *lines, OWN_LINES]))
        self.assertEqual(ended.returncode, 0, f"compart/added.hpp must list each new function.\n{ended.stderr[:3000]}")
