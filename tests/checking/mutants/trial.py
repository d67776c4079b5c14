"""Decides for each mutant whether it changes behaviour, and whether it is caught."""

import ctypes
import re
from dataclasses import dataclass

from checking.mutants.building import Workshop
from checking.mutants.mutations import Mutant, draw, member_in
from checking.mutants.workloads import LINKED, workloads_for
from rig.build import COMPART

CHECK, RUN = (COMPART, "check", "--"), ("env", "COMPART_BACKEND=process", COMPART, "run", "--")


@dataclass(frozen=True)
class Verdict:
    mutant: Mutant
    compiles: bool
    changes_behaviour: bool
    is_caught: bool
    is_named: bool
    message: str


def names_place(message, mutant):
    declaration, place = mutant.declaration, mutant.place
    if declaration.kind == "STRUCT":
        return f"the field {member_in(place)} " in message
    owner = rf"(the callback )?{re.escape(declaration.c_type or declaration.name)}(?!\w)"
    part = "the result" if place == "result" else rf"parameter {place}\b"
    return re.search(rf"{part} of {owner}|the description of {owner}: .*{part}", message) is not None


def compiler_names_place(errors, mutant):
    if mutant.declaration.kind == "STRUCT":
        return f'"field {member_in(mutant.place)}"' in errors
    return ('"the result"' if mutant.place == "result" else f'"parameter {mutant.place}"') in errors


def is_installed(declaration):
    """A wrapper also describes the functions of newer versions."""
    file = f"lib{LINKED.get(declaration.library, declaration.library).split()[0]}.so"
    return declaration.kind != "WRAP" or hasattr(ctypes.CDLL(file), declaration.name)


def called_in(report, declarations):
    """The names of the functions that a report of compart check does not list as never called."""
    lists = dict(re.findall(r"^compart: (\w+): checked .*\n((?:  .*\n)*)", report, re.M))
    return {
        each.name
        for each in declarations
        if each.kind == "WRAP" and each.library in lists and each.name not in lists[each.library].split()
    }


def is_reached(declaration, called, declarations):
    """A struct or a callback is reached by way of a declaration that names it."""
    if declaration.kind == "WRAP":
        return declaration.name in called
    naming = re.compile(rf"(callback|method|of|in|out|inout|creates|uses|sets_up|works)\({declaration.name}\)")
    return any(
        is_reached(each, called, declarations)
        for each in declarations
        if each.library == declaration.library and any(naming.search(text) for _, text in each.descriptions)
    )


class Trial:
    def __init__(self, folder, libraries):
        self.workshop = Workshop(folder, libraries)
        declarations = list(filter(is_installed, self.workshop.declarations()))
        self.plain, self.seconds, self.false_alarms, self.workloads_of = {}, {}, {}, {}
        for workload in workloads_for(libraries, folder):
            plain, checked = workload.run().behaviour, workload.run(*CHECK)
            if plain[0] != 0 or workload.run(*RUN).behaviour != plain:
                print(f"Skipped {workload}: it fails, or differs between runs with the right descriptions.")
                continue
            # A mutant may send a program round a loop for good.
            self.plain[workload], self.seconds[workload] = plain, 15 + 5 * checked.seconds
            if checked.behaviour != plain:
                self.false_alarms[workload] = checked.errors
            called = called_in(checked.errors, declarations)
            for each in declarations:
                if is_reached(each, called, declarations):
                    self.workloads_of.setdefault(each, []).append(workload)

    def verdicts(self, count, seed):
        compiling = {}
        for mutant in draw(list(self.workloads_of), count, seed):
            if errors := self.workshop.compile_errors(mutant):
                message = re.search(r"error.*(compart: .*)", errors)[1]
                yield Verdict(mutant, False, False, True, compiler_names_place(errors, mutant), message)
            else:
                compiling[f"mutant_{len(compiling)}"] = mutant
        helpers = str(self.workshop.helper_folder_with(compiling))
        for workload, plain in self.plain.items():
            if workload.run(*RUN, COMPART_HELPER_DIR=helpers).behaviour != plain:
                raise RuntimeError(f"{workload} differs although no mutant is chosen")
        for name, mutant in compiling.items():
            yield self.verdict_by_running(mutant, COMPART_HELPER_DIR=helpers, MUTANT=name)

    def verdict_by_running(self, mutant, **variables):
        """Whether it changes behaviour is decided without compart check, which then gets the same workloads."""
        workloads = self.workloads_of[mutant.declaration]
        outcomes = ((each, each.run(*RUN, seconds=self.seconds[each], **variables)) for each in workloads)
        changes = any(outcome.behaviour != self.plain[each] for each, outcome in outcomes)
        messages = []
        for each in workloads:
            checked = each.run(*CHECK, seconds=self.seconds[each], **variables)
            found = re.search(r"the check stops .*?\n(compart: (?!the check stops).*)", checked.errors, re.S)
            if checked.behaviour[0] == 1 and found:
                messages.append(found[1].splitlines()[0])
                if names_place(messages[-1], mutant):
                    return Verdict(mutant, True, changes, True, True, messages[-1])
        return Verdict(mutant, True, changes, bool(messages), False, "".join(messages[:1]))
