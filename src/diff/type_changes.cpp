// Whether the new code would misread data that the old code has written.

#include <dwarf.h>

#include "refusals.hpp"

namespace compart::diff {
namespace {

using member = type_layout::member;

const member* member_named(const type_layout& type, const std::string& name) {
  const auto found = std::ranges::find(type.members, name, &member::name);
  return found != type.members.end() ? &*found : nullptr;
}

std::string change_of_enum(const type_layout& old, const type_layout& next) {
  for (const member& each : old.members) {
    const member* now = member_named(next, each.name);
    // The last one may be only a count, but nothing says so.
    if (now != nullptr && now->offset != each.offset)
      return fmt::format("{} was {} and is now {}", each.name, static_cast<std::int64_t>(each.offset),
                         static_cast<std::int64_t>(now->offset));
  }
  return "";
}

// Empty if old data is read rightly by the new layout.
std::string change_of_layout(const type_layout& old, const type_layout& next) {
  std::string resized =
      old.size != next.size ? fmt::format("its size was {} bytes and is now {}", old.size, next.size) : "";
  if (old.tag == DW_TAG_enumeration_type && resized.empty()) return change_of_enum(old, next);
  for (const member& each : next.members) {
    if (std::ranges::find(old.members, each) != old.members.end()) continue;
    const member* before = member_named(old, each.name);
    if (before != nullptr && before->offset != each.offset)
      return fmt::format("its member {} has moved", each.name);
    if (before != nullptr && !are_read_alike(before->type, each.type))
      return fmt::format("its member {} was {} and is now {}", each.name, before->type, each.type);
    const bool is_renamed = std::ranges::any_of(old.members, [&](const member& other) {
      return other.offset == each.offset && are_read_alike(other.type, each.type) &&
             member_named(next, other.name) == nullptr;
    });
    if (before == nullptr && !is_renamed && next.tag != DW_TAG_union_type)
      return fmt::format("it has a new member {}", each.name);
  }
  return resized;
}

std::string change_of_type(const described_type& old, const described_type& next) {
  for (const type_layout& before : old.layouts) {
    if (std::ranges::find(next.layouts, before) != next.layouts.end()) continue;
    std::string found;
    for (const type_layout& after : next.layouts) {
      if (std::ranges::find(old.layouts, after) != old.layouts.end()) continue;
      found = change_of_layout(before, after);
      if (found.empty()) break;
    }
    if (!found.empty()) return found;
  }
  return "";
}

// A lambda that only replaced code calls is made by that code too. One in a std::function or a thread is not.
bool is_stored_lambda(const comparison& compared, const change& each) {
  return has_lambda(each.old->symbol_name()) && !each.has_only_moved &&
         (each.old->has_unknown_callers() || std::ranges::any_of(each.old->users, [&](const item* user) {
            return !compared.is_changed(*user);
          }));
}

// Only their order tells lambdas apart.
void check_is_same_lambda(const builds& both, const comparison& compared, const change& changed) {
  const std::string stem = stem_of(changed.old->symbol_name());
  const auto is_like = [&](const item& each) {
    return each.is == item::kind::function && stem_of(each.symbol_name()) == stem;
  };
  const bool has_moved = std::ranges::any_of(both.next.items, [&](const item& each) {
    return is_like(each) && compared.has_only_moved(*changed.old, each);
  });
  if (!has_moved && changed.old->symbol_name() == changed.next->symbol_name() &&
      std::ranges::count_if(both.old.items, is_like) == std::ranges::count_if(both.next.items, is_like))
    return;
  refuse(
      "lambdas have been added, removed or moved, so {} cannot be matched, and the program may have stored "
      "it. Write a new one as a named function",
      changed.old->name());
}

bool is_coroutine(const item& function) {
  return std::ranges::any_of(std::array{".resume", ".destroy", ".cleanup", ".actor"},
                             [&](const char* each) { return function.symbol_name().ends_with(each); });
}

}  // namespace

void check_types(const builds& both, const comparison& compared, selection& chosen) {
  bool has_stored_lambda = false;
  item_set unchecked;
  std::set<word> units{0};
  for (const change& each : chosen.redirected) {
    if (is_coroutine(*each.old) && !each.has_only_moved) {
      refuse(
          "the coroutine {} has changed, and those that are suspended have the old one's frame and its "
          "numbers for where to go on. Put the fix in a "
          "function that it calls, and does not inline",
          each.old->name());
    }
    if (is_stored_lambda(compared, each)) check_is_same_lambda(both, compared, each);
    has_stored_lambda |= is_stored_lambda(compared, each);
    // A thunk has no entry of its own.
    if (each.old->symbol_name().starts_with("_ZT")) continue;
    const described_function* described = both.next.debug.function_at(each.next->range.begin);
    if (described != nullptr) units.insert(described->unit);
    if (described == nullptr || both.old.debug.function_at(each.old->range.begin) == nullptr)
      unchecked.insert(each.next);
  }
  if (!unchecked.empty()) {
    chosen.warn(
        "the layouts of types were not checked, since there is no debug information with types for {}. Build "
        "both with -g",
        names_of(unchecked));
  }
  for (const auto& [name, next] : both.next.debug.types) {
    const auto old = both.old.debug.types.find(name);
    if (old == both.old.debug.types.end() ||
        (chosen.is_partial &&
         std::ranges::none_of(next.units, [&](word each) { return units.contains(each); })))
      continue;
    const std::string found = change_of_type(old->second, next);
    if (found.empty() || (next.is_closure && !has_stored_lambda)) continue;
    const bool is_enum = next.layouts.front().tag == DW_TAG_enumeration_type;
    if (old->second.may_be_stored || next.is_closure || (!is_enum && !old->second.is_local_variable)) {
      refuse("the layout of the type {} has changed, and existing data has the old one: {}. {}",
             demangled(name), demangled(found), way_out(both));
    }
    if (is_enum)
      chosen.warn("in {}, {}. An integer that the program has stored keeps the old meaning", demangled(name),
                  demangled(found));
  }
}

}  // namespace compart::diff
