#include "refusals.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

// Null where the loader fills in another module's.
std::vector<const item*> listed_functions(const build& in, std::initializer_list<Elf64_Word> types) {
  std::map<word, word> relocated;
  for (const elf_relocation& each : in.file.relocations)
    relocated[each.place] = each.symbol != nullptr ? each.symbol->range.begin : each.addend;
  std::vector<const item*> listed;
  for (const elf_section& section : in.file.sections) {
    if (std::ranges::find(types, section.type) == types.end()) continue;
    for (word place = section.range.begin; place < section.range.end(); place += sizeof(word))
      listed.push_back(in.item_at(relocated.contains(place) ? relocated[place] : in.file.word_at(place)));
  }
  std::erase(listed, nullptr);
  return listed;
}

// What runs before main, and at no other time.
item_set start_up_code(const build& in) {
  const std::vector<const item*> listed = listed_functions(in, {SHT_PREINIT_ARRAY, SHT_INIT_ARRAY});
  item_set found{listed.begin(), listed.end()};
  for (const word each : in.file.start_up_code) {
    if (const item* named = in.item_at(each)) found.insert(named);
  }
  for (const item& each : in.items) {
    if (std::ranges::any_of(each.symbols,
                            [](const elf_symbol* symbol) { return symbol->type == STT_GNU_IFUNC; }))
      found.insert(&each);
  }
  for (std::size_t known = 0; known != found.size();) {
    known = found.size();
    for (const item& each : in.items) {
      if (each.is == kind::function && !each.has_unknown_callers() && !each.users.empty() &&
          std::ranges::all_of(each.users, [&](const item* user) { return found.contains(user); }))
        found.insert(&each);
    }
  }
  return found;
}

void check_lists(const builds& both, std::initializer_list<Elf64_Word> types, const char* what) {
  const std::vector<const item*> before = listed_functions(both.old, types),
                                 after = listed_functions(both.next, types);
  const auto [old, next] = std::ranges::mismatch(before, after, [&](const item* left, const item* right) {
    return both.pairs.are_paired(*left, *right);
  });
  if (old == before.end() && next == after.end()) return;
  refuse("the {} has changed: the list that the loader has read differs at {}. {}", what,
         (next != after.end() ? *next : *old)->name(), way_out(both));
}

}  // namespace

// One with no way back and no loop only ends the program, or throws.
bool may_never_return(const studied_build& in, const item& function) {
  const auto loops = [&](const reference& each) {
    return each.is_for == reference::use::branch && each.target < each.place &&
           function.range.contains(each.target) && in.flow.is_in_loop(function, each.instruction);
  };
  return is_main(function) ||
         (!in.flow.can_return(function) && std::ranges::any_of(function.references, loops));
}

void check_start_up(const builds& both, const comparison& compared, selection& chosen) {
  if (!chosen.is_partial) {
    check_lists(both, {SHT_PREINIT_ARRAY, SHT_INIT_ARRAY}, "start-up code");
    check_lists(both, {SHT_FINI_ARRAY}, "code that runs at exit");
  }
  for (const item* each : start_up_code(both.next)) {
    const change* found = chosen.find(*each);
    const bool is_new = !chosen.is_partial && both.pairs.partners_of(*each).empty();
    if (is_new || (found != nullptr && !found->has_only_moved && compared.is_changed(*each)))
      refuse("the start-up code has changed: {} has run already, and will not run again. {}", each->name(),
             way_out(both));
  }
  for (const change& each : chosen.redirected) {
    if (!each.has_only_moved && may_never_return(both.old, *each.old))
      chosen.warn("{} has changed, and may never return. A call of it that is running keeps the old code",
                  each.old->name());
  }
}

}  // namespace compart::diff
