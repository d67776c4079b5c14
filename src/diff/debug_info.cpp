#include "debug_info.hpp"

#include <dwarf.h>
#include <fmt/ranges.h>

namespace compart::diff {
namespace {

std::optional<Dwarf_Die> referred(Dwarf_Die entry, unsigned attribute = DW_AT_type) {
  Dwarf_Attribute found;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, attribute, &found), &entry) == nullptr)
    return std::nullopt;
  return entry;
}

word number_of(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &value);
  return value;
}

std::string name_of(Dwarf_Die entry, unsigned attribute = DW_AT_name) {
  Dwarf_Attribute found;
  const char* name = dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &found));
  return name != nullptr ? name : "";
}

std::vector<Dwarf_Die> children_of(Dwarf_Die parent) {
  std::vector<Dwarf_Die> all;
  Dwarf_Die each;
  for (int done = dwarf_child(&parent, &each); done == 0; done = dwarf_siblingof(&each, &each))
    all.push_back(each);
  return all;
}

bool is_record(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}
bool is_pointer(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

// Without typedefs and qualifiers. Empty for void.
std::optional<Dwarf_Die> type_of(Dwarf_Die entry) {
  std::optional<Dwarf_Die> type = referred(entry);
  return type && dwarf_peel_type(&*type, &*type) == 0 ? type : std::nullopt;
}

// Where the entry of its type lies, or of that type's elements.
const void* element_type_of(Dwarf_Die entry) {
  std::optional<Dwarf_Die> type = type_of(entry);
  return !type ? nullptr : dwarf_tag(&*type) == DW_TAG_array_type ? element_type_of(*type) : type->addr;
}

// Spells what decides how the bytes of a type are read. A record that has a name is compared under that.
class speller {
 public:
  enum class depth : std::uint8_t { in_signature, usual, whole };

  explicit speller(depth how_far) : depth_{how_far} {}

  std::string type_of(Dwarf_Die entry) {
    std::optional<Dwarf_Die> type = diff::type_of(entry);
    if (!type) return "void";
    const int tag = dwarf_tag(&*type);
    Dwarf_Word size = 0;
    dwarf_aggregate_size(&*type, &size);
    if (is_pointer(tag))
      return depth_ == depth::in_signature ? "a pointer" : "a pointer to " + type_of(*type);
    if (tag == DW_TAG_array_type) return fmt::format("{} bytes of {}", size, type_of(*type));
    if (tag == DW_TAG_subroutine_type) return "a function";
    if (is_record(tag)) return record(*type);
    const word encoding = number_of(*type, DW_AT_encoding);
    return fmt::format(
        "{} of {} bytes",
        encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? "a float" : "an integer", size);
  }

  type_layout layout_of(Dwarf_Die type) {
    type_layout made{dwarf_tag(&type), number_of(type, DW_AT_byte_size), {}};
    if (made.tag == DW_TAG_class_type) made.tag = DW_TAG_structure_type;
    for (Dwarf_Die each : children_of(type)) {
      const int tag = dwarf_tag(&each);
      if (tag == DW_TAG_enumerator)
        made.members.push_back({name_of(each), number_of(each, DW_AT_const_value), {}});
      if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&each, DW_AT_declaration) != 0)
        continue;
      std::string spelled = type_of(each);
      if (const word bits = number_of(each, DW_AT_bit_size)) spelled = fmt::format("{} bits", bits);
      const word offset = 8 * number_of(each, DW_AT_data_member_location) +
                          number_of(each, DW_AT_data_bit_offset) + number_of(each, DW_AT_bit_offset);
      made.members.push_back({name_of(each).empty() ? spelled : name_of(each), offset, spelled});
    }
    return made;
  }

 private:
  std::string record(Dwarf_Die type) {
    std::string text = name_of(type);
    if ((!text.empty() && depth_ != depth::whole) || !seen_.insert(type.addr).second) return text;
    for (const type_layout::member& each : layout_of(type).members)
      text += fmt::format("{{{} at bit {}}}", each.type, each.offset);
    return text;
  }

  depth depth_;
  std::set<const void*> seen_;
};

described_function::result result_of(Dwarf_Die function) {
  using enum described_function::result;
  std::optional<Dwarf_Die> type = type_of(function);
  if (!type) return none;
  if (number_of(*type, DW_AT_encoding) == DW_ATE_float) return floating;
  return is_record(dwarf_tag(&*type)) || number_of(*type, DW_AT_byte_size) > sizeof(word) ||
                 number_of(*type, DW_AT_encoding) == DW_ATE_complex_float ||
                 dwarf_tag(&*type) == DW_TAG_array_type
             ? aggregate
             : integer;
}

}  // namespace

bool are_read_alike(std::string_view one, std::string_view other) {
  constexpr std::string_view pointer = "a pointer to ", to_anything = "a pointer to void";
  return one == other || (one.starts_with(pointer) && other.starts_with(pointer) &&
                          (one == to_anything || other == to_anything));
}

struct debug_info::scope {
  std::string prefix{};
  word unit = 0, function = 0;
  bool is_in_function = false;
};

debug_info::debug_info(const elf_input& file) : file_{file} {
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(file.module(), &bias);
  Dwarf_CU* unit = nullptr;
  std::uint8_t unit_type = 0;
  Dwarf_Die top, split;
  for (word number = 1;
       dwarf != nullptr && dwarf_get_units(dwarf, unit, &unit, nullptr, &unit_type, &top, &split) == 0;
       ++number) {
    if (unit_type == DW_UT_skeleton && split.addr != nullptr) top = split;
    if (unit_type != DW_UT_partial) read_children(top, {.unit = number});
  }
  for (const auto& [place, name] : names_) {
    const auto found = types.find(name);
    if (found == types.end()) continue;
    found->second.may_be_stored |= stored_.contains(place);
    found->second.is_local_variable |= local_.contains(place);
  }
}

void debug_info::read_children(Dwarf_Die parent, const scope& around) {
  int unnamed_types = 0;
  for (Dwarf_Die each : children_of(parent)) read(each, around, unnamed_types);
}

void debug_info::read(Dwarf_Die& entry, const scope& around, int& unnamed_types) {
  const int tag = dwarf_tag(&entry);
  scope within = around;
  if (!units_with_types_.contains(around.unit) && (tag == DW_TAG_base_type || referred(entry)))
    units_with_types_.insert(around.unit);
  if (is_pointer(tag) || tag == DW_TAG_member || tag == DW_TAG_inheritance || tag == DW_TAG_formal_parameter)
    stored_.insert(element_type_of(entry));

  if (is_record(tag) || tag == DW_TAG_enumeration_type || tag == DW_TAG_namespace) {
    read_type_or_namespace(entry, around, unnamed_types);
  } else if (tag == DW_TAG_typedef) {
    if (std::optional<Dwarf_Die> type = type_of(entry);
        type && name_of(*type).empty() &&
        (is_record(dwarf_tag(&*type)) || dwarf_tag(&*type) == DW_TAG_enumeration_type))
      add_type(*type, around.prefix + name_of(entry), around);
  } else if (tag == DW_TAG_subprogram) {
    read_function(entry, within);
  } else if (tag == DW_TAG_variable) {
    read_variable(entry, around);
  } else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) {
    if (tag == DW_TAG_inlined_subroutine) inlined_in[name_of(entry)].insert(around.function);
    for (Dwarf_Die each : children_of(entry)) read(each, around, unnamed_types);
  } else if (const auto unit = tag == DW_TAG_imported_unit ? referred(entry, DW_AT_import) : std::nullopt) {
    within.unit = 0;
    if (imported_.insert(unit->addr).second) read_children(*unit, within);
  }
}

void debug_info::read_type_or_namespace(Dwarf_Die& entry, const scope& around, int& unnamed_types) {
  const int tag = dwarf_tag(&entry);
  std::string name = name_of(entry);
  const bool is_closure = name.empty() && is_record(tag) && around.is_in_function;
  if (is_closure) name = fmt::format("{{unnamed type {}}}", ++unnamed_types);
  if (tag != DW_TAG_namespace && !name.empty()) add_type(entry, around.prefix + name, around);
  if (is_closure) types[around.prefix + name].is_closure = true;
  scope within = around;
  within.prefix += name.empty() ? "" : name + "::";
  within.is_in_function = false;
  read_children(entry, within);
}

void debug_info::read_function(Dwarf_Die& entry, scope within) {
  within.prefix += name_of(entry) + "::";
  within.is_in_function = true;
  Dwarf_Addr base = 0, start = 0, end = 0;
  if (dwarf_ranges(&entry, 0, &base, &start, &end) > 0 && start != 0) {
    speller spell{speller::depth::in_signature};
    std::vector<std::string> parameters;
    Dwarf_Die declared = entry;
    for (int step = 0; step < 4; ++step)
      declared = referred(declared, DW_AT_abstract_origin).value_or(declared);
    for (Dwarf_Die each : children_of(declared)) {
      if (dwarf_tag(&each) == DW_TAG_formal_parameter) parameters.push_back(spell.type_of(each));
    }
    functions_[within.function = start] = {
        fmt::format("({}) returning {}", fmt::join(parameters, ", "), spell.type_of(entry)), result_of(entry),
        number_of(entry, DW_AT_calling_convention) == DW_CC_nocall, within.unit};
  }
  read_children(entry, within);
}

void debug_info::read_variable(Dwarf_Die& entry, const scope& around) {
  Dwarf_Attribute attribute;
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  const bool has_one_place =
      dwarf_getlocation(dwarf_attr(&entry, DW_AT_location, &attribute), &steps, &count) == 0 && count != 0;
  const bool is_static = has_one_place && (steps->atom == DW_OP_addr || steps->atom == DW_OP_addrx);
  const bool is_thread_local = has_one_place && (steps[count - 1].atom == DW_OP_form_tls_address ||
                                                 steps[count - 1].atom == DW_OP_GNU_push_tls_address);
  (around.is_in_function && !is_static && !is_thread_local ? local_ : stored_).insert(element_type_of(entry));
  if (!around.is_in_function && !name_of(entry).empty() &&
      std::ranges::none_of(std::array{DW_AT_location, DW_AT_const_value, DW_AT_declaration},
                           [&](int each) { return dwarf_hasattr(&entry, static_cast<unsigned>(each)) != 0; }))
    optimised_away.insert(name_of(entry));
  if (!is_static || count != 1) return;
  Dwarf_Addr address = steps->number;
  if (Dwarf_Attribute listed;
      steps->atom == DW_OP_addrx && dwarf_getlocation_attr(&attribute, steps, &listed) == 0)
    dwarf_formaddr(&listed, &address);
  variables_[address] = entry;
}

void debug_info::add_type(Dwarf_Die& entry, const std::string& name, const scope& around) {
  names_[entry.addr] = name;
  if (dwarf_hasattr(&entry, DW_AT_declaration) != 0) return;
  described_type& known = types[name];
  known.units.insert(around.unit);
  type_layout layout = speller{speller::depth::usual}.layout_of(entry);
  if (std::ranges::find(known.layouts, layout) == known.layouts.end())
    known.layouts.push_back(std::move(layout));
}

int debug_info::line_at(word address) const {
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(file_.module(), &bias);
  // Not by dwarf_addrdie, whose table clang does not write.
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Die top;
       dwarf != nullptr && dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &top, nullptr) == 0;) {
    if (int line = 0;
        dwarf_haspc(&top, address) == 1 && dwarf_lineno(dwarf_getsrc_die(&top, address), &line) == 0)
      return line;
  }
  return 0;
}

const described_function* debug_info::function_at(word address) const {
  const auto found = functions_.find(address);
  return found != functions_.end() && units_with_types_.contains(found->second.unit) ? &found->second
                                                                                     : nullptr;
}

std::string debug_info::name_of_variable(word address) const {
  return variables_.contains(address) ? name_of(variables_.at(address)) : "";
}

std::string debug_info::type_of_variable(word address, bool in_depth) const {
  const auto found = variables_.find(address);
  if (found == variables_.end() || !referred(found->second)) return "";
  return speller{in_depth ? speller::depth::whole : speller::depth::usual}.type_of(found->second);
}

}  // namespace compart::diff
