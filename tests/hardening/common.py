from pathlib import Path

from rig.build import BUILD
from support.driving import BACKEND, Case

PROGRAM = BUILD / "tests/hardening/hardened"
ROOT = Path(__file__).parents[2]
SEEDED = ROOT / "tests/hardening/seeded.c"


class HardeningCase(Case):
    def start(self, *variables):
        return self.converse("env", f"COMPART_BACKEND={BACKEND}", "COMPART_ON_VIOLATION=fail", *variables, PROGRAM)
