"""Includes obey the order of layers in docs/architecture.md."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADERS = ROOT / "include/compart"
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def read_includes():
    return {
        each: [
            HEADERS / name if bracket == "<" else each.parent / name
            for bracket, name in re.findall(r'^#include (<(?=compart/)|")(?:compart/)?([^>"]+)', each.read_text(), re.M)
        ]
        for each in HEADERS.rglob("*.h*")
    }


def out_of_order(includes):
    """A public header has no folder, and counts as the last layer that it includes. A cycle raises."""
    depths, found = {}, []
    for header in graphlib.TopologicalSorter(includes).static_order():
        deepest = max((depths[each] for each in includes[header]), default=0)
        depths[header] = deepest if header.parent == HEADERS else LAYERS.index(header.relative_to(HEADERS).parts[0])
        if deepest > depths[header]:
            found.append(header)
    return found


class Layers(unittest.TestCase):
    def test_each_folder_includes_only_those_above_it(self):
        self.assertEqual(out_of_order(read_includes()), [])

    def test_an_include_from_below_is_noticed(self):
        includes = read_includes()
        includes[HEADERS / "os/new.hpp"] = [HEADERS / "safe.hpp"]
        self.assertEqual(out_of_order(includes), [HEADERS / "os/new.hpp"])
