"""Describes the structures that can be reached from some roots, by a compiler's debug information."""

import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}
NAMED = {*RECORDS, "DW_TAG_enumeration_type"}
# These change no layout.
TRANSPARENT = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"}
POINTERS = {"DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"}
STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
OURS = "compart::"


def value(entry, name, default=None):
    found = entry.attributes.get(f"DW_AT_{name}")
    if found is None:
        return default
    return found.value.decode() if isinstance(found.value, bytes) else found.value


def type_of(entry):
    """None stands for void."""
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in TRANSPARENT:
            return entry
    return None


def children(entry, *tags):
    return [each for each in entry.iter_children() if each.tag.removeprefix("DW_TAG_") in tags]


def full_name(entry):
    if "DW_AT_specification" in entry.attributes:
        return full_name(entry.get_DIE_from_attribute("DW_AT_specification"))
    parent = entry.get_parent()
    name = value(entry, "name", "(unnamed)")
    return name if parent.tag == "DW_TAG_compile_unit" else f"{full_name(parent)}::{name}"


def short(name):
    return name.replace("compart::detail::", "").replace(STRING, "std::string")


def constant(entry):
    found = value(entry, "const_value")
    return bytes(found) if isinstance(found, list) else found


class Search:
    def __init__(self, namespaces):
        self.derived = {}
        for each in namespaces:
            self.index_bases(each)
        self.seen = set()
        self.pending = []
        self.blocks = []

    def index_bases(self, scope):
        for each in scope.iter_children():
            if each.tag == "DW_TAG_inheritance" and full_name(type_of(each)).startswith(OURS):
                self.derived.setdefault(type_of(each).offset, []).append(scope)
            elif each.tag in RECORDS or each.tag == "DW_TAG_namespace":
                self.index_bases(each)

    def spell(self, entry):
        """Also notes each type that it names, to be described later."""
        if entry is None:
            return "void"
        if entry.tag in NAMED:
            if entry.offset not in self.seen:
                self.seen.add(entry.offset)
                self.pending.append(entry)
            return short(full_name(entry))
        if entry.tag in POINTERS:
            return f"{self.spell(type_of(entry))}*"
        if entry.tag == "DW_TAG_array_type":
            bounds = [value(each, "upper_bound", -1) + 1 for each in children(entry, "subrange_type")]
            return self.spell(type_of(entry)) + "".join(f"[{each}]" for each in bounds)
        if entry.tag in ("DW_TAG_subroutine_type", "DW_TAG_subprogram"):
            parameters = [each for each in children(entry, "formal_parameter") if not value(each, "artificial")]
            return f"({', '.join(self.spell(type_of(each)) for each in parameters)} -> {self.spell(type_of(entry))})"
        if entry.tag == "DW_TAG_ptr_to_member_type":
            return (
                f"{self.spell(type_of(entry))} of {self.spell(entry.get_DIE_from_attribute('DW_AT_containing_type'))}"
            )
        return entry.attributes["DW_AT_name"].value.decode()

    def members(self, entry):
        for each in children(entry, "inheritance", "member"):
            place = value(each, "data_member_location", 0)
            if bits := value(each, "bit_size"):
                place = f"bit {value(each, 'data_bit_offset', 0)}+{bits}"
            name = "(base)" if each.tag == "DW_TAG_inheritance" else value(each, "name", "(unnamed)")
            yield f"{place} {name}: {self.spell(type_of(each))}"

    def virtual_functions(self, entry):
        # In the order of their declarations, which is that of their slots.
        for each in children(entry, "subprogram"):
            if value(each, "virtuality"):
                yield f"virtual {value(each, 'name')}: {self.spell(each)}"

    def describe(self, entry):
        name = full_name(entry)
        lines = [*self.members(entry), *self.virtual_functions(entry)]
        lines += [f"{value(each, 'name')} = {constant(each)}" for each in children(entry, "enumerator")]
        # A container's nodes may not name the type that they hold.
        for each in children(entry, "template_type_param"):
            self.spell(type_of(each))
        for each in self.derived.get(entry.offset, []):
            self.spell(each)
        # Others' members vary with their release. They are followed all the same, for our types in them.
        if name.startswith(OURS):
            size = "only declared" if value(entry, "declaration") else f"{value(entry, 'byte_size')} bytes"
            aligned = f", aligned to {value(entry, 'alignment')}" if value(entry, "alignment") else ""
            self.blocks.append(f"{short(name)}: {size}{aligned}\n" + "".join(f"  {each}\n" for each in lines))

    def add_namespace(self, namespace):
        for each in namespace.iter_children():
            if each.tag in NAMED:
                self.spell(each)
            elif each.tag == "DW_TAG_namespace":
                self.add_namespace(each)
            elif each.tag == "DW_TAG_variable" and constant(each) is not None:
                self.blocks.append(f"{short(full_name(each))} = {constant(each)}\n")

    def finish(self):
        while self.pending:
            self.describe(self.pending.pop())
        return "".join(sorted(self.blocks))


def named(parents, name):
    found = [each for parent in parents for each in parent.iter_children() if value(each, "name") == name]
    if not found:
        raise LookupError(f"the debug information has no {name}")
    return found


def describe(source, include_folders):
    """All that compart::detail::layout_roots and namespace compart::detail::wire lead to, as text."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "roots.so"
        # Always gcc, since compilers spell names differently.
        flags = ["-std=c++20", "-gdwarf-5", "-fno-eliminate-unused-debug-types", "-femit-class-debug-always"]
        includes = [f"-I{each}" for each in include_folders]
        subprocess.run(["g++", *flags, *includes, "-shared", "-fPIC", source, "-o", built], check=True)
        with built.open("rb") as file:
            units = [each.get_top_DIE() for each in ELFFile(file).get_dwarf_info().iter_CUs()]
            detail = named(named(units, "compart"), "detail")
            search = Search(detail)
            search.spell(named(detail, "layout_roots")[0])
            for each in named(detail, "wire"):
                search.add_namespace(each)
            return search.finish()
