"""Holds a drafted description against a shipped one. docs/drafting.md has the rules in words."""

from dataclasses import dataclass, field
from typing import Any

Shape = dict[str, Any]

MUST_BE_EQUAL = ("kind", "role", "lasts", "behind", "streams", "length", "in_place", "conditional")


@dataclass
class Comparison:
    wrong: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)

    def signatures(self, place: str, drafted: Shape, shipped: Shape) -> None:
        for index in shipped["parameters"]:
            pair = drafted["parameters"][index], shipped["parameters"][index]
            # The shipped wrappers say opaque of a parameter that the library ignores.
            if (pair[0]["kind"], pair[1]["kind"]) != ("handle", "opaque"):
                self.shapes(f"{place}parameter {index}", *pair)
        self.shapes(f"{place}result", drafted["result"], shipped["result"])
        if drafted["result"]["length"].startswith("at "):
            index = drafted["result"]["length"].split()[1]
            if shipped["parameters"][index]["supplied"] and not drafted["parameters"][index]["supplied"]:
                self.wrong.append(f"{place}parameter {index}: even_if_null")
        if drafted["jumps"] != shipped["jumps"]:
            self.wrong.append(f"{place}handles_errors")
        if drafted["sets"] != shipped["sets"]:
            self.wrong.append(f"{place}setting")

    def shapes(self, place: str, drafted: Shape, shipped: Shape) -> None:
        differences = [each for each in MUST_BE_EQUAL if drafted[each] != shipped[each]]
        differences += [name for name, is_sound in self.allowances(drafted, shipped).items() if not is_sound]
        if differences:
            name = differences[0]
            self.wrong.append(f"{place}: {name} is {drafted[name]!r}, not {shipped[name]!r}")
            return
        self.lacking += [f"{place}: {each}" for each in shipped["refinements"] if each not in drafted["refinements"]]
        if shipped["called"]:
            self.signatures(f"{place}, its ", drafted["called"], shipped["called"])
        # What a library's handle shows is settled where it is made, so it counts once and not at each use.
        if shipped["library_owned"] and shipped["role"] != "creates":
            return
        for offset in sorted(drafted["fields"].keys() | shipped["fields"].keys(), key=int):
            pair = drafted["fields"].get(offset), shipped["fields"].get(offset)
            if all(pair):
                self.shapes(f"{place}, field at {offset}", *pair)
            elif (pair[0] or pair[1])["kind"] != "value":
                self.wrong.append(f"{place}, field at {offset}: only one of the two describes it")

    @staticmethod
    def allowances(drafted: Shape, shipped: Shape) -> dict[str, bool]:
        """Where a draft may differ and give the same bytes, at the price of more copying or a wider permission."""
        is_output = drafted["way"] == "out"
        may_keep_more = drafted["way"] == "in" or drafted["kind"] in ("user_data", "handle")
        lends_whole = not drafted["moves"] and shipped["moves"].startswith("from") and not is_output
        return {
            "moves": drafted["moves"] == shipped["moves"] or lends_whole,
            "way": drafted["way"] == shipped["way"] or (drafted["way"], shipped["way"]) == ("inout", "out"),
            "used": drafted["used"] == shipped["used"] or not (drafted["used"] or is_output),
            "kept": drafted["kept"] == shipped["kept"] or (drafted["kept"] and may_keep_more),
            "opens": drafted["opens"] in (shipped["opens"], " "),
        }


def compare(drafted: Shape, shipped: Shape) -> Comparison:
    comparison = Comparison()
    comparison.signatures("", drafted, shipped)
    return comparison
