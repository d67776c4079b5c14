// Finds the items that have names, and who uses each.

#include "build.hpp"

#include "decoding.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

bool is_table_of_stubs(const elf_section& section) {
  return section.name.starts_with(".plt") || section.name == ".iplt";
}

// What the loader's value for the slot depends on.
std::string key_of_slot(const elf_input& file, const elf_relocation& relocation) {
  if (relocation.symbol != nullptr) {
    return fmt::format("{}@{} {} {}", relocation.symbol->name, relocation.symbol->version, relocation.type,
                       relocation.addend);
  }
  if (relocation.type != R_X86_64_IRELATIVE) {
    const word offset = relocation.type == R_X86_64_DTPMOD64 ? file.word_at(relocation.place + sizeof(word))
                                                             : relocation.addend;
    return fmt::format("thread-local data {} {}", relocation.type, offset);
  }
  for (const elf_symbol& each : file.symbols) {
    if (each.range.begin == relocation.addend && each.type == STT_GNU_IFUNC)
      return fmt::format("{} in {}", each.name, each.file);
  }
  return fmt::format("the choice of {:#x}", relocation.addend);
}

}  // namespace

build::build(const std::string& path, const std::string& debug_folder) : file{path, debug_folder} {
  add_slots_and_pointers();
  add_stubs();
  add_symbols();
  for (item& each : items) {
    if (each.is_code()) read_code(each);
  }
  read_frames(file, [&](address_range code) { return function_with_frame(code); });
  if (file.has_fixed_address) guess_pointers();
  add_anonymous_data();
  for (const item& each : items) {
    if (each.is_code()) note_users(each);
  }
  for (item& each : items) {
    if (!each.is_code()) add_references(each);
    if (!each.is_code()) note_users(each);
  }
}

item& build::add(kind is, address_range range) {
  item& added = items.emplace_back(item{is, range});
  const elf_section* section = file.section_at(range.begin);
  added.is_writable = section != nullptr && section->is_writable;
  if (added.is_code()) added.parts.push_back({range});
  if (is == kind::marker || is == kind::anonymous) {
    (is == kind::marker ? markers_ : anonymous_)[range.begin] = &added;
  } else {
    named_[range.begin] = {&added, range.end()};
  }
  return added;
}

void build::add_slots_and_pointers() {
  for (const elf_relocation& each : file.relocations) {
    if (each.type == R_X86_64_COPY && each.symbol != nullptr) {
      add(kind::copy, each.symbol->range).symbols = {each.symbol};
      continue;
    }
    const bool is_own = each.symbol != nullptr && each.symbol->is_defined && each.symbol->type != STT_TLS;
    const bool is_relative = each.type == R_X86_64_RELATIVE || each.type == R_X86_64_IRELATIVE;
    const word target = is_relative ? each.addend : is_own ? each.symbol->range.begin + each.addend : 0;
    pointers_[each.place] = {.place = each.place, .target = target, .relocation = &each};
    const elf_section* section = file.section_at(each.place);
    if (section == nullptr || !section->name.starts_with(".got") || each.type == R_X86_64_RELATIVE) continue;
    if (each.type == R_X86_64_DTPOFF64) continue;
    const bool is_pair = each.type == R_X86_64_DTPMOD64 || each.type == R_X86_64_TLSDESC;
    add(kind::slot, {each.place, (is_pair ? 2 : 1) * sizeof(word)}).key = key_of_slot(file, each);
  }
}

void build::add_stubs() {
  for (const elf_section& table : file.sections) {
    for (const found_stub& each :
         is_table_of_stubs(table) ? stubs_in(file, table.range) : std::vector<found_stub>{}) {
      const item* slot = named_at(each.slot);
      if (slot == nullptr) continue;
      // A function's stub may use either kind of slot.
      const elf_symbol* symbol = pointers_[each.slot].symbol();
      add(kind::stub, each.range).key = symbol != nullptr ? symbol->name + "@" + symbol->version : slot->key;
    }
  }
}

void build::add_symbols() {
  std::vector<const elf_symbol*> sorted, cold;
  for (const elf_symbol& each : file.symbols) {
    if (each.type != STT_TLS) sorted.push_back(&each);
  }
  // Of those that start together, the largest is the item, and a global one names it.
  std::ranges::stable_sort(sorted, {}, [](const elf_symbol* each) {
    return std::tuple{each->range.begin, ~each->range.size, each->type == STT_NOTYPE,
                      each->binding == STB_LOCAL};
  });
  for (const elf_symbol* each : sorted) {
    const auto next = std::ranges::upper_bound(sorted, each->range.begin, {},
                                               [](const elf_symbol* one) { return one->range.begin; });
    if (each->type == STT_FUNC && each->name.find(".cold") != std::string::npos) {
      cold.push_back(each);
    } else {
      add_symbol(*each, next != sorted.end() ? (*next)->range.begin : ~word{0});
    }
  }
  join_cold_parts(cold);
  for (const elf_symbol& each : file.dynamic_symbols) {
    if (item* found = each.is_defined && each.type != STT_TLS && each.type != STT_NOTYPE
                          ? named_at(each.range.begin)
                          : nullptr)
      found->is_exported = true;
  }
}

void build::add_symbol(const elf_symbol& symbol, word next_start) {
  const elf_section* section = file.section_at(symbol.range.begin);
  const bool is_code = section != nullptr && section->is_code;
  if (is_code && is_table_of_stubs(*section)) return;
  if (!is_code && (symbol.range.size == 0 || section == nullptr || !section->holds_data())) {
    const auto known = markers_.find(symbol.range.begin);
    (known != markers_.end() ? *known->second : add(kind::marker, {symbol.range.begin, 0}))
        .symbols.push_back(&symbol);
  } else if (item* known = named_at(symbol.range.begin)) {
    if (known->range.begin == symbol.range.begin && known->is != kind::copy && known->is != kind::slot)
      known->symbols.push_back(&symbol);
  } else {
    const word end = symbol.range.size != 0 ? symbol.range.end() : next_start;
    const kind is = is_code ? kind::function : section->is_writable ? kind::variable : kind::constant;
    add(is, {symbol.range.begin, std::min(end, section->range.end()) - symbol.range.begin}).symbols = {
        &symbol};
  }
}

void build::join_cold_parts(const std::vector<const elf_symbol*>& cold) {
  std::multimap<std::string_view, const elf_symbol*> by_name;
  for (const elf_symbol& each : file.symbols) by_name.emplace(each.name, &each);
  for (const elf_symbol* part : cold) {
    // Symbols are listed file by file, so of those with one name the nearest is the one.
    const auto rank = [&](const elf_symbol* one) {
      return std::tuple{one->file != part->file, !one->file.empty(), std::abs(one - part)};
    };
    const elf_symbol* hot = nullptr;
    for (auto [each, end] = by_name.equal_range(part->name.substr(0, part->name.find(".cold"))); each != end;
         ++each)
      hot = hot == nullptr || rank(each->second) < rank(hot) ? each->second : hot;
    item* function = hot != nullptr ? named_at(hot->range.begin) : nullptr;
    if (part->range.size == 0 || named_at(part->range.begin) != nullptr) continue;
    if (function == nullptr || function->is != kind::function) {
      add_symbol(*part, part->range.end());
      continue;
    }
    function->parts.push_back({part->range});
    named_[part->range.begin] = {function, part->range.end()};
  }
}

void build::read_code(item& function) const {
  decode(file, function);
  if (file.has_fixed_address) drop_numbers(function);
}

item* build::function_with_frame(address_range code) {
  const elf_section* section = file.section_at(code.begin);
  if (section == nullptr || !section->is_code || is_table_of_stubs(*section)) return nullptr;
  // That of a signal's return path starts a byte early.
  for (const word each : {code.begin, code.begin + 1}) {
    if (item* found = named_at(each)) return found;
  }
  // It is from an archive that was stripped of its local symbols.
  const auto after = named_.upper_bound(code.begin);
  const std::string_view neighbour =
      after != named_.begin() ? std::prev(after)->second.first->symbol_name() : "";
  std::string key =
      neighbour.starts_with("after ") ? fmt::format("{}'", neighbour) : fmt::format("after {}", neighbour);
  item& added = add(kind::function, code);
  added.key = std::move(key);
  read_code(added);
  return &added;
}

void build::note_users(const item& user) {
  for (const reference& each : user.references) {
    auto* used = const_cast<item*>(target_of(user, each));
    if (used == nullptr) continue;
    if (used != &user) used->users.insert(&user);
    if (each.is_for == reference::use::branch || each.is_for == reference::use::unwinding) continue;
    // An entry of a jump table may lead to the function's start.
    const bool is_label =
        used->is_code() && (each.target != used->range.begin || (!user.is_code() && each.from != 0));
    (is_label ? used->has_labels : used->is_address_taken) = true;
  }
}

item* build::named_at(word address) const {
  auto after = named_.upper_bound(address);
  return after != named_.begin() && address < (--after)->second.second ? after->second.first : nullptr;
}

const item* build::item_at(word address) const {
  if (const item* named = named_at(address)) return named;
  for (const auto* others : {&anonymous_, &markers_}) {
    if (const auto found = others->find(address); found != others->end()) return found->second;
  }
  return nullptr;
}

const item* build::target_of(const item& user, const reference& made) const {
  if (made.target == 0 && made.symbol() != nullptr) return nullptr;
  const item* found = item_at(made.target);
  if (user.is_code()) return found == nullptr && user.part_at(made.target) != nullptr ? &user : found;
  // clang leads the cases that cannot happen to the end of the function.
  const item* before = user.is == kind::anonymous ? named_at(made.target - 1) : nullptr;
  return before != nullptr && before->is_code() && user.users.contains(before) && found == nullptr ? before
                                                                                                   : found;
}

bool build::holds_labels(const item& data) const {
  return std::ranges::any_of(data.references, [&](const reference& each) {
    const item* target = target_of(data, each);
    return target != nullptr && target->is_code() && target->range.begin != each.target;
  });
}

const item* build::data_before(word address) const {
  for (auto each = named_.lower_bound(address); each != named_.begin();) {
    const item* found = (--each)->second.first;
    if (found->range.end() <= address) return found->is_named_data() ? found : nullptr;
  }
  return nullptr;
}

const item* build::data_after(word address) const {
  const auto after = named_.upper_bound(address);
  return after != named_.end() && after->second.first->is_named_data() ? after->second.first : nullptr;
}

const item* build::callee_of(const item& function, const instruction& one) const {
  for (const reference& each : function.references_of(one)) {
    const item* found = each.is_for == reference::use::branch ? target_of(function, each) : nullptr;
    if (found != nullptr && found->is == kind::function) return found;
  }
  return nullptr;
}

}  // namespace compart::diff
