#include "refusals.hpp"

namespace compart::diff {
namespace {

using kind = item::kind;

bool may_be_kept(const studied_build& in, const item& constant) {
  return constant.is_exported || std::ranges::any_of(constant.users, [&](const item* user) {
           return std::ranges::any_of(user->references, [&](const reference& each) {
             return in.target_of(*user, each) == &constant && in.flow.use_of(*user, each).escapes;
           });
         });
}

void check_constant(const builds& both, const item& old, const item& next) {
  const std::string_view symbol = next.symbol_name();
  if (symbol.starts_with("_ZT") && !symbol.starts_with("_ZTS"))
    refuse("the {} has changed, and existing objects point to the old one. {}", next.name(), way_out(both));
  // As with a literal, whoever has a pointer to the old string keeps that.
  const bool is_text = both.old.is_text(old) && both.next.is_text(next) && !old.is_exported;
  if (is_text || both.next.holds_labels(next) || symbol.starts_with("CSWTCH.") ||
      symbol.starts_with("reltable.") || !may_be_kept(both.old, old))
    return;
  refuse("the constant {} has changed, and the running program may hold pointers to the old one. {}",
         next.name(), way_out(both));
}

// Nothing but their order tells a function's static variables of one name apart.
void check_namesakes(const builds& both) {
  std::map<std::string, std::array<std::size_t, 2>> counts;
  for (const build* in : {static_cast<const build*>(&both.old), static_cast<const build*>(&both.next)}) {
    for (const item& each : in->items) {
      for (const item* user : each.is == kind::variable ? each.users : item_set{}) {
        const std::string key =
            fmt::format("{} in {}", demangled(stem_of(each.symbol_name())), demangled(user->symbol_name()));
        if (stem_of(each.symbol_name()) != each.symbol_name() || both.old.file.is_from_clang)
          ++counts[key][in == &both.old ? 0 : 1];
      }
    }
  }
  for (const auto& [key, count] : counts) {
    if (count[0] == count[1] || count[0] == 0 || count[1] == 0) continue;
    refuse(
        "a reference cannot be matched: there were {} variables named {}, and now there are {}. Give a new "
        "one another name. If they are "
        "pieces of one variable, which clang keeps only as far as they are used, use a new variable instead",
        count[0], key, count[1]);
  }
}

}  // namespace

void check_data(const builds& both, const comparison& compared, const item& next) {
  for (const item* old : both.pairs.partners_of(next)) {
    if (old->is == kind::constant && next.is == kind::constant) {
      if (compared.differ(*old, next)) check_constant(both, *old, next);
      continue;
    }
    if (old->range.size != next.range.size)
      refuse("the size of the variable {} has changed from {} to {} bytes{}. {}", next.name(),
             old->range.size, next.range.size,
             both.old.file.is_from_clang && old->range.size == 1
                 ? ", perhaps since clang gives one byte to a variable that has only two values"
                 : "",
             way_out(both));
    if (compared.differ(*old, next))
      refuse("the first value of the variable {} has changed. {}", next.name(), way_out(both));
    if (!old->is_writable && next.is_writable)
      refuse("{} is a constant in the running build. {}", next.name(), way_out(both));
    const std::string before = both.old.debug.type_of_variable(old->range.begin),
                      after = both.next.debug.type_of_variable(next.range.begin);
    if (!before.empty() && !after.empty() && !are_read_alike(before, after))
      refuse("the type of the variable {} has changed from {} to {}. {}", next.name(), before, after,
             way_out(both));
  }
}

void check_all_data(const builds& both, const comparison& compared, selection& chosen) {
  const auto is_unpaired_state = [&](const item& each) {
    return each.is == kind::variable && both.pairs.partners_of(each).empty() &&
           !each.symbol_name().starts_with("DW.ref.");
  };
  check_namesakes(both);
  std::map<std::size_t, const item*> gone;
  for (const item& each : both.old.items) {
    if (is_unpaired_state(each)) gone[each.range.size] = &each;
  }
  for (const item& each : both.next.items) {
    if (each.is == kind::variable || each.is == kind::constant) check_data(both, compared, each);
    if (is_unpaired_state(each) && gone.contains(each.range.size)) {
      refuse(
          "the variable {} is gone and {} is new, so a reference cannot be matched: if they are one, its "
          "value would be lost. Keep "
          "its name and its place",
          gone[each.range.size]->name(), each.name());
    }
    if (is_unpaired_state(each) &&
        both.old.debug.optimised_away.contains(both.next.debug.name_of_variable(each.range.begin)))
      chosen.warn(
          "the running build has optimised the variable {} away, so what the program has stored in it is "
          "lost, and it starts with its first value",
          each.name());
    if (is_unpaired_state(each) &&
        std::ranges::any_of(each.users, [](const item* user) { return is_main(*user); }))
      chosen.warn("main uses the new variable {}, and what main has done by now will not be done again",
                  each.name());
  }
  // Code finds the entries of such a section by its bounds, and not by their names.
  for (const elf_symbol& each : both.next.file.symbols) {
    if (!each.name.starts_with("__start_")) continue;
    const std::string name = each.name.substr(std::strlen("__start_"));
    const elf_section *before = both.old.file.section_named(name),
                      *after = both.next.file.section_named(name);
    if (after == nullptr || after->is_code) continue;
    const bool has_changes = std::ranges::any_of(both.next.items, [&](const item& entry) {
      return entry.is_named_data() && after->range.contains(entry.range.begin) && compared.is_changed(entry);
    });
    if (before == nullptr || before->range.size != after->range.size || has_changes)
      refuse("the entries of the section {:?} have changed. {}", name, way_out(both));
  }
}

}  // namespace compart::diff
