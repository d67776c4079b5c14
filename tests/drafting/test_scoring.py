"""The score in docs/drafting.md notices a wrong description."""

import os
import sys

from drafting.common import ROOT, Drafting

SCORES = """
import sys
from pathlib import Path
from draft_scores.comparison import compare
from draft_scores.compiled import descriptions_in
folder = Path(sys.argv[1])
found = descriptions_in(folder / "pairs.hpp", ["libz.so.1"], folder)
for drafted, shipped in (each.split(":") for each in sys.argv[2:]):
    print(*compare(found[drafted], found[shipped]).wrong or ["right"])
"""

# Functions of the same type stand for two descriptions of one.
PAIRS = """
#include <zlib.h>
#include <compart/wrap.hpp>
COMPART_LIBRARY(z, "libz.so.1");
COMPART_HANDLE(z, gz, gzFile_s);
COMPART_WRAP(z, adler32, (value)(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(z, crc32, (value)(in(length_at(0)))(value), cannot_fail);
COMPART_WRAP(z, compress, (out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value), cannot_fail);
COMPART_WRAP(z, uncompress, (inout(length_at(1)))(inout)(in(length_at(3)))(value), cannot_fail);
COMPART_WRAP(z, gzread, (uses(gz))(in(length_at(2)))(value), cannot_fail);
COMPART_WRAP(z, gzwrite, (uses(gz))(in(length_at(2)).kept())(value), cannot_fail);
COMPART_WRAP(z, gzeof, (uses(gz)), cannot_fail);
COMPART_WRAP(z, gzclose, (destroys(gz)), cannot_fail);
"""

VERDICTS = {
    "adler32:adler32": "right",
    "crc32:adler32": "parameter 1: length is 'at 0', not 'at 2'",
    "uncompress:compress": "right",
    "compress:uncompress": "parameter 0: way is 'out', not 'inout'",
    "gzwrite:gzread": "right",
    "gzread:gzwrite": "parameter 1: kept is False, not True",
    "gzeof:gzclose": "parameter 0: role is 'uses', not 'destroys'",
}


class Scoring(Drafting):
    def test_a_draft_may_copy_more_and_never_less(self):
        (self.folder / "pairs.hpp").write_text(PAIRS)
        variables = {**os.environ, "PYTHONPATH": f"{ROOT}/benchmarks:{ROOT}/scripts"}
        ended = self.passed(sys.executable, "-B", "-c", SCORES, self.folder, *VERDICTS, env=variables)
        self.assertEqual(ended.stdout.splitlines(), list(VERDICTS.values()))
