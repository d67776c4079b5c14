#include "edits.hpp"

#include "conventions.hpp"
#include "refusals.hpp"

namespace compart::diff {
namespace {

class edit_planner {
 public:
  edit_planner(const builds& both, const comparison& compared, selection& chosen, linker& linked)
      : both_{both}, compared_{compared}, chosen_{chosen}, linked_{linked} {
    for (const change& each : chosen.redirected) entries_[each.old] = plan_entry(both.old, *each.old);
    for (const change& each : chosen.redirected) add_function(*each.old, each.has_only_moved);
    for (const item* each : chosen.retired) add_function(*each, false);
    for (const change& each : chosen.redirected) add_jump(each);
  }

  running_changes made;

 private:
  plan::edit& add_edit(address_range place, word target) {
    plan::edit added{};
    added.address = place.begin;
    added.target = target - both_.next.file.extent().begin;
    added.size = static_cast<std::uint8_t>(place.size);
    added.distance_at = static_cast<std::uint8_t>(place.size - sizeof(std::int32_t));
    std::ranges::copy(both_.old.file.bytes(place), added.before);
    return made.edits.emplace_back(added);
  }

  word old_body_of(const item& function) {
    if (const auto known = old_bodies_.find(&function); known != old_bodies_.end()) return known->second;
    old_bodies_[&function] = 0;
    const std::optional<assembler>& moved = entries_.at(&function).old_body;
    if (!moved) return 0;
    return old_bodies_[&function] = linked_.add_code(*moved, [&](const assembler::reference& each) {
      const item* callee = each.is_branch ? both_.old.item_at(each.target) : nullptr;
      const word body = callee != nullptr && callee->range.begin == each.target && has_old_body(*callee)
                            ? old_body_of(*callee)
                            : 0;
      return body != 0 ? destination{plan::base::own, body} : destination{plan::base::running, each.target};
    });
  }

  [[nodiscard]] bool has_old_body(const item& function) const {
    return entries_.contains(&function) && entries_.at(&function).old_body.has_value();
  }

  void add_function(const item& old, bool has_only_moved) {
    const auto number = static_cast<std::uint32_t>(made.functions.size() + 1);
    const bool never_returns = may_never_return(both_.old, old);
    item_set kept_callees;
    for (const reference& each : old.references) {
      const item* callee = each.is_for == reference::use::branch ? both_.old.item_at(each.target) : nullptr;
      const bool is_call = callee != nullptr && callee->range.begin == each.target &&
                           both_.old.flow.leaves(old, old.code[each.instruction]);
      if (!is_call || !has_old_body(*callee) || each.as != reference::form::relative32 ||
          (entries_.contains(&old) && each.place < entries_.at(&old).jump + detail::jump_size &&
           each.place > old.range.begin))
        continue;
      const change& called = *chosen_.find(*callee);
      const bool may_mix =
          called.has_only_moved || why_callers_must_match(both_, *callee, *called.next).empty();
      // A loop that never ends would never get the fix.
      const bool may_release = may_mix && both_.old.flow.is_in_loop(old, each.instruction);
      if (may_mix && (has_only_moved || called.has_only_moved || never_returns)) continue;
      add_edit({each.place, each.width()}, old_body_of(*callee)).holds_back = may_release ? number : 0;
      if (may_release) continue;
      held_back_.insert(old.code[each.instruction].address);
      if (!may_mix) kept_callees.insert(callee);
    }
    if (never_returns && !kept_callees.empty())
      chosen_.warn("a running call of {} also goes on calling the old {}, whose arguments may differ",
                   old.name(), names_of(kept_callees));
    for (const item::part& each : old.parts) {
      made.functions.push_back({each.range.begin,
                                each.range.size,
                                number,
                                static_cast<std::uint32_t>(made.names.size()),
                                !has_only_moved,
                                !kept_callees.empty(),
                                never_returns,
                                {}});
    }
    made.names += old.name() + '\0';
  }

  void add_jump(const change& each) {
    const entry_site& entry = entries_.at(each.old);
    const register_set kept = registers_to_keep(both_, compared_, *each.old, *each.next, held_back_);
    const word target =
        kept != 0 ? linked_.add_code(register_keeper(both_.next, *each.next, kept)) : each.next->range.begin;
    const word counter = linked_.add_code(call_counter(target), [](const assembler::reference& place) {
      return destination{place.is_branch ? plan::base::own : plan::base::call_counts, place.target};
    });
    assembler jump;
    jump.jump(0);
    plan::edit& added = add_edit({entry.jump, detail::jump_size}, counter);
    std::ranges::copy(jump.code, added.after);
    added.unsafe_address = entry.unsafe.begin;
    added.unsafe_size = entry.unsafe.size;
  }

  const builds& both_;
  const comparison& compared_;
  selection& chosen_;
  linker& linked_;
  std::map<const item*, entry_site> entries_;
  std::map<const item*, word> old_bodies_;
  std::set<word> held_back_;  // for good
};

}  // namespace

running_changes plan_edits(const builds& both, const comparison& compared, selection& chosen,
                           linker& linked) {
  return edit_planner{both, compared, chosen, linked}.made;
}

}  // namespace compart::diff
