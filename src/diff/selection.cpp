#include "selection.hpp"

#include "conventions.hpp"
#include "entries.hpp"

namespace compart::diff {
namespace {

// Why the old function's entry must not lead to the new one. Empty if it may.
std::string obstacle_for(const builds& both, const item& old, const item& next) {
  if (both.pairs.partners_of(old).size() > 1)
    return fmt::format("the running build has folded {} into one function",
                       names_of(both.pairs.partners_of(old)));
  if (std::string changed = change_of_signature(both, old, next); !changed.empty()) return changed;
  const entry_site entry = plan_entry(both.old, old);
  if (!entry.obstacle.empty()) return entry.obstacle;
  const bool keeps_old_callers = entry.old_body && !has_short_callers(both.old, old);
  return keeps_old_callers ? "" : why_callers_must_match(both, old, next);
}

// One that cannot be redirected counts as new, so that its callers are replaced.
bool separate_obstacles(builds& both, const comparison& compared, item_set& separated) {
  std::vector<change> found;
  for (const item& next : both.next.items) {
    for (const item* old : next.is == item::kind::function ? both.pairs.partners_of(next) : item_set{}) {
      const std::string obstacle = compared.differ(*old, next) ? obstacle_for(both, *old, next) : "";
      if (obstacle.empty()) continue;
      if (old->has_unknown_callers()) {
        refuse("{} has changed, but {}. It is {}, so its callers cannot be replaced instead", next.name(),
               obstacle, old->is_exported ? "exported" : "called through pointers");
      }
      found.push_back({old, &next});
    }
  }
  for (const change& each : found) {
    both.pairs.separate(*each.old, *each.next);
    separated.insert(each.old);
  }
  return !found.empty();
}

// Without its parameters and its template's arguments.
std::string_view bare_name(std::string_view name) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  const std::size_t skipped =
      name.find(unnamed) != std::string_view::npos ? name.find(unnamed) + unnamed.size() : 0;
  return name.substr(0, name.find_first_of("(<[", skipped));
}

bool is_named(const item& function, const std::string& wanted) {
  return function.is == item::kind::function &&
         std::ranges::any_of(function.symbols, [&](const elf_symbol* each) {
           const std::string symbol = each->name.substr(0, each->name.find('.')), whole = demangled(symbol);
           const std::string_view bare = bare_name(whole);
           const bool is_inside_function = whole.find(")::{") != std::string::npos;
           return symbol == wanted || whole == wanted ||
                  (!is_inside_function &&
                   (bare == wanted || bare.ends_with("::" + wanted) || bare.ends_with(" " + wanted)));
         });
}

// Those that have a copy of it, which a jump at its entry would not reach.
item_set holders_of_copies(const builds& both, const std::string& name) {
  item_set holders;
  const std::string whole = demangled(name);
  const std::string_view bare = bare_name(whole);
  const auto inlined = both.old.debug.inlined_in.find(std::string{bare.substr(bare.rfind(':') + 1)});
  for (const word each : inlined != both.old.debug.inlined_in.end() ? inlined->second : std::set<word>{}) {
    if (const item* holder = both.old.item_at(each)) holders.insert(holder);
  }
  for (const item& each : both.old.items) {
    if (is_named(each, name) && is_clone(each)) holders.insert(each.users.begin(), each.users.end());
  }
  std::erase_if(holders, [&](const item* each) { return is_named(*each, name); });
  return holders;
}

void check_named(const builds& both, const selection& chosen, const change& each) {
  std::string obstacle = obstacle_for(both, *each.old, *each.next);
  item_set callers = each.old->users;
  std::erase_if(callers, [&](const item* caller) { return chosen.find(*caller) != nullptr; });
  if (obstacle.empty() && !callers.empty()) obstacle = why_callers_must_match(both, *each.old, *each.next);
  if (obstacle.empty()) return;
  refuse("{} cannot be taken alone: {}{}", each.next->name(), obstacle,
         callers.empty() || each.old->has_unknown_callers()
             ? ""
             : ". Name its callers instead: " + names_of(callers));
}

}  // namespace

selection select_changed(builds& both, comparison& compared) {
  selection chosen;
  item_set separated;
  while (separate_obstacles(both, compared, separated)) compared.update();
  for (const item& old : both.old.items) {
    if (old.is != item::kind::function) continue;
    const item* next = both.pairs.partner_of(old);
    if (next != nullptr && compared.differ(old, *next))
      chosen.redirected.push_back({&old, next, compared.has_only_moved(old, *next)});
    if (next != nullptr) continue;
    chosen.retired.insert(&old);
    if (old.has_unknown_callers())
      chosen.warn(
          "the new build has no {}, so what calls it through a pointer or from another module keeps the old "
          "code",
          old.name());
  }
  return chosen;
}

selection select_named(const builds& both, const std::vector<std::string>& names) {
  selection chosen;
  chosen.is_partial = true;
  for (const std::string& name : names) {
    bool is_in_old = false, is_in_both = false;
    for (const item& old : both.old.items) {
      if (!is_named(old, name) || is_clone(old)) continue;
      const item* next = both.pairs.partner_of(old);
      is_in_old = true;
      is_in_both |= next != nullptr;
      if (next != nullptr && chosen.find(old) == nullptr) chosen.redirected.push_back({&old, next});
    }
    const item_set holders = holders_of_copies(both, name);
    if (!is_in_both && !is_in_old && !holders.empty())
      refuse("the running build has {:?} only inlined or as a clone. Name the functions that use it: {}",
             name, names_of(holders));
    if (!is_in_both)
      refuse("{:?} has no function {:?}. It may have been inlined",
             (is_in_old ? both.next : both.old).file.path, name);
  }
  for (const std::string& name : names) {
    item_set holders = holders_of_copies(both, name);
    std::erase_if(holders, [&](const item* each) { return chosen.find(*each) != nullptr; });
    if (!holders.empty())
      chosen.warn("{} keep their own copies of {:?}, unless you name them too", names_of(holders), name);
  }
  for (const change& each : chosen.redirected) check_named(both, chosen, each);
  return chosen;
}

}  // namespace compart::diff
