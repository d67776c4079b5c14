"""Compares a source tree's shared structures with the record of its layout. As a program, writes that record."""

import argparse
import difflib
import re
import sys
from pathlib import Path

from layout.structures import describe

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
HEADER = "include/compart/runtime/layout.hpp"


def layout_number(tree):
    return int(re.search(r"^#define COMPART_DETAIL_LAYOUT_VERSION (\d+)$", (tree / HEADER).read_text(), re.M)[1])


def structures_of(tree):
    return describe(HERE / "roots.cpp", [tree / "include", tree / "src"])


def record_of(number, folder=HERE):
    return folder / f"layout-{number}.txt"


def objection(number, structures, folder=HERE):
    """Empty if the structures are those that the number stands for."""
    record = record_of(number, folder)
    if not record.exists():
        return f"Layout {number} has no record. Run tests/layout/record."
    lines = [each.splitlines(keepends=True) for each in (record.read_text(), structures)]
    changes = "".join(difflib.unified_diff(*lines, record.name, "now"))
    return changes and (
        f"{changes}The shared structures are no longer those of layout {number}. Raise the number in {HEADER}, and "
        "run tests/layout/record. If no release has this layout, or only names have changed, keep the number and "
        "run tests/layout/record --replace."
    )


def write_record(number, structures, replace, folder=HERE):
    """Returns the reason if it does not."""
    record = record_of(number, folder)
    if record.exists() and not replace:
        return objection(number, structures, folder)
    record.write_text(structures)
    return ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser("tests/layout/record")
    parser.add_argument("--replace", action="store_true", help="change the record that this number already has")
    options = parser.parse_args()
    sys.exit(write_record(layout_number(ROOT), structures_of(ROOT), options.replace) or 0)
