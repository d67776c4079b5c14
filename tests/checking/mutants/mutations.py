"""Finds the declarations in a wrapper's text, and the mistakes that could be made in each."""

import itertools
import random
import re
from dataclasses import dataclass

LENGTH = r"\b(?:length_at|fixed|computed|product)\("


def closing(text, opening):
    """The index just past the bracket that matches the one at `opening`."""
    depth = 0
    for index in range(opening, len(text)):
        depth += {"(": 1, ")": -1}.get(text[index], 0)
        if depth == 0:
            return index + 1
    raise ValueError(f"no closing bracket in {text[opening:][:80]}")


def split_at_commas(text):
    parts, depth = [""], 0
    for letter in text:
        depth += {"(": 1, ")": -1}.get(letter, 0)
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [each.strip() for each in parts]


def member_in(key):
    """A field is given as its member, or as (label, member). Messages name the member."""
    return split_at_commas(key.strip("()"))[-1]


def items_of(sequence):
    while sequence := sequence.strip():
        end = closing(sequence, 0)
        yield sequence[1 : end - 1].strip()
        sequence = sequence[end:]


@dataclass(frozen=True)
class Declaration:
    kind: str  # WRAP, CALLBACK or STRUCT
    namespace: str
    name: str
    c_type: str  # empty for a function
    descriptions: tuple  # pairs of a parameter's number, a field's key or "result", and its text

    @property
    def library(self):
        return self.namespace.removesuffix("_added")

    def text(self, name, place, description):
        """Under another name, and with one description replaced."""
        parts = {**dict(self.descriptions), place: description}
        outcome = [parts.pop("result")] if self.kind != "STRUCT" else []
        items = [f"({key}, {each})" if self.kind == "STRUCT" else f"({each})" for key, each in parts.items()]
        words = [self.namespace, name, *filter(None, [self.c_type]), "".join(items), *outcome]
        return f"COMPART_{self.kind}({', '.join(words)});"

    def number_at(self, sibling):
        """A function in swapping.hpp that reads a parameter or a field."""
        if self.kind == "STRUCT":
            return f"mutants::field<&{self.c_type}::{sibling}>"
        return f"mutants::parameter<{self.c_type or f'decltype(&::{self.name})'}, {sibling}>"


def declarations_in(text):
    for found in re.finditer(r"\bCOMPART_(WRAP|CALLBACK|STRUCT)\(", text):
        kind, inside = found[1], " ".join(text[found.end() : closing(text, found.end() - 1) - 1].split())
        namespace, name, *rest = split_at_commas(inside)
        c_type = rest.pop(0) if kind != "WRAP" else ""
        if kind == "STRUCT":
            fields = (split_at_commas(each) for each in items_of(rest[0]))
            described = [(key, ", ".join(words)) for key, *words in fields]
        else:
            described = [*enumerate(items_of(rest[0])), ("result", ", ".join(rest[1:]))]
        yield Declaration(kind, namespace, name, c_type, tuple(described))


def shortened(declaration, length, cut):
    word, _, inside = length.removesuffix(")").partition("(")
    if word == "fixed":
        return f"fixed(({inside}) {'- 1' if cut == 'one_less' else '/ 2'})"
    if word == "product":
        inside = f"mutants::times<{', '.join(map(declaration.number_at, split_at_commas(inside)))}>"
    elif word == "length_at":
        inside = declaration.number_at(inside)
    elif word == "result":
        inside = f"mutants::result<{declaration.c_type or f'decltype(&::{declaration.name})'}>"
    return f"computed(mutants::{cut}<{inside}>)"


def bracketed(pattern, text):
    """What comes before each match, the match with all up to its closing bracket, and the rest."""
    for found in re.finditer(pattern, text):
        end = closing(text, found.end() - 1)
        yield text[: found.start()], text[found.start() : end], text[end:]


def shorter_length(declaration, text):
    for before, length, after in bracketed(LENGTH, text):
        if not before.endswith(".used("):
            yield from (before + shortened(declaration, length, cut) + after for cut in ("one_less", "half"))


def other_direction(old, new):
    def mutate(_declaration, text):
        for found in re.finditer(rf"(?<!streaming\()\b({old})\b", text):
            yield text[: found.start()] + new + text[found.end() :]

    return mutate


def lost_kept(_declaration, text):
    for before, _, after in bracketed(r"\.(kept|kept_until|in_place)\(", text):
        yield before + after


def no_description(word):
    def mutate(_declaration, text):
        if re.match(r"(in|out|inout|c_string|path|array_of|through|yields)\b", text):
            # A field may have that name.
            yield f"compart::words::{word}"

    return mutate


def wrong_used(declaration, text):
    for before, used, after in bracketed(r"\.used\(", text):
        length = used.removeprefix(".used(").removesuffix(")")
        capacities = [each for _, each, _ in bracketed(LENGTH, before) if each != length][:1]
        for each in [*capacities, "fixed(0)", *(shortened(declaration, length, cut) for cut in ("one_less", "half"))]:
            yield f"{before}.used({each}){after}"


MISTAKES = {
    "a shorter length": shorter_length,
    "in for out": other_direction("out|inout", "in"),
    "out for in": other_direction("in|inout", "out"),
    "a lost .kept()": lost_kept,
    "value for a pointer": no_description("value"),
    "opaque for a pointer": no_description("opaque"),
    "a wrong .used": wrong_used,
}


@dataclass(frozen=True)
class Mutant:
    mistake: str
    declaration: Declaration
    place: int | str
    description: str

    def __str__(self):
        return f"{self.declaration.library} {self.declaration.name} [{self.place}] {self.description}"


def draw(declarations, count, seed):
    """Takes each kind of mistake in turn, for as long as it has candidates."""
    generator, pools = random.Random(seed), []
    for mistake, mutate in MISTAKES.items():
        pool = [
            Mutant(mistake, each, place, changed)
            for each in declarations
            for place, text in each.descriptions
            for changed in mutate(each, text)
        ]
        generator.shuffle(pool)
        pools.append(pool)
    return [each for turn in itertools.zip_longest(*pools) for each in turn if each is not None][:count]
