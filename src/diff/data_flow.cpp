#include "data_flow.hpp"

#include "x86_64/registers.hpp"

namespace compart::diff {

using flow = instruction::flow;

bool data_flow::leaves(const item& function, const instruction& one) const {
  if (one.goes != flow::jump && one.goes != flow::branch) return one.goes == flow::call;
  for (const reference& each : function.references_of(one)) {
    if (each.is_for != reference::use::indexed) return build_.target_of(function, each) != &function;
  }
  return !function.has_labels;
}

std::vector<std::size_t> data_flow::successors(const item& function, std::size_t position) const {
  const instruction& one = function.code[position];
  std::vector<std::size_t> next;
  if (one.goes == flow::next || one.goes == flow::call || one.goes == flow::branch)
    next.push_back(position + 1);
  if ((one.goes != flow::jump && one.goes != flow::branch) || leaves(function, one)) return next;
  const auto references = function.references_of(one);
  if (!references.empty() && references.front().is_for == reference::use::branch) {
    next.push_back(function.position_of(references.front().target));
    return next;
  }
  const auto add_labels = [&](const item& holder) {
    for (const reference& each : holder.references) {
      if (each.takes_address()) next.push_back(function.position_of(each.target));
    }
  };
  add_labels(function);
  for (const item* each : function.users) {
    if (!each->is_code()) add_labels(*each);
  }
  return next;
}

template <class Step>
void data_flow::walk(const item& function, std::size_t start, register_set first, Step step) const {
  std::vector<register_set> seen(function.code.size());
  for (std::vector<std::pair<std::size_t, register_set>> waiting{{start, first}}; !waiting.empty();) {
    auto [position, set] = waiting.back();
    waiting.pop_back();
    set &= position < seen.size() ? ~seen[position] : 0;
    if (set == 0) continue;
    seen[position] |= set;
    set = step(function.code[position], set);
    for (const std::size_t each : successors(function, position)) waiting.emplace_back(each, set);
  }
}

address_use data_flow::follow(const item& function, std::size_t start, register_set holders) const {
  address_use use;
  walk(function, start, holders, [&](const instruction& one, register_set held) {
    if ((one.points_with & held) != 0) (one.reaches_back ? use.is_followed_back : use.is_followed) = true;
    if (leaves(function, one)) {
      const item* callee = build_.callee_of(function, one);
      // A table that gives the callee is not also its argument.
      const register_set passed =
          held & ~one.points_with & (callee != nullptr ? arguments_of(*callee) : registers::arguments);
      use.escapes |= passed != 0;
      use.is_first_argument |= (passed & registers::rdi) != 0;
      return one.goes == flow::call ? held & ~(callee != nullptr ? changed_by(*callee) : registers::scratch)
                                    : held;
    }
    const bool is_read = (one.reads & held) != 0;
    use.is_compared |= is_read && one.compares;
    use.escapes |=
        one.goes == flow::returns ? (held & registers::rax) != 0 : is_read && one.stores && !one.compares;
    return is_read && !one.compares ? held | (one.writes & ~registers::rsp) : held & ~one.overwrites;
  });
  return use;
}

address_use data_flow::use_of(const item& function, const reference& made) const {
  if (!function.is_code()) return {.escapes = true};
  if (made.is_for != reference::use::address) return {.is_followed = true};
  const instruction& one = function.code[made.instruction];
  if (one.compares || one.stores) return {.is_compared = one.compares, .escapes = !one.compares};
  return follow(function, made.instruction + 1, one.writes);
}

register_set data_flow::followed_arguments(const item& function) const {
  register_set followed = 0;
  for (register_set each = 1; each <= registers::integer_arguments; each *= 2) {
    if ((each & registers::integer_arguments) != 0 && follow(function, 0, each).is_followed) followed |= each;
  }
  return followed;
}

void data_flow::find_changes() const {
  constexpr register_set all = registers::scratch | registers::aligned_stack;
  std::vector<const item*> grown;
  for (const item& function : build_.items) {
    if (function.is != item::kind::function) continue;
    register_set& changed = changes_[grown.emplace_back(&function)];
    for (const instruction& each : function.code)
      changed |=
          leaves(function, each) && build_.callee_of(function, each) == nullptr ? all : each.writes & all;
  }
  while (!grown.empty()) {
    const item* callee = grown.back();
    grown.pop_back();
    for (const item* user : callee->users) {
      if (user->is != item::kind::function || (changes_[callee] & ~changes_[user]) == 0) continue;
      if (std::ranges::none_of(
              user->code, [&](const instruction& each) { return build_.callee_of(*user, each) == callee; }))
        continue;
      changes_[grown.emplace_back(user)] |= changes_[callee];
    }
  }
}

register_set data_flow::changed_by(const item& function) const {
  if (changes_.empty()) find_changes();
  return changes_.at(&function);
}

register_set data_flow::live_at(const item& function, std::size_t position, bool surely) const {
  return live_at(function, position, surely, part::low_byte) |
         live_at(function, position, surely, part::rest);
}

register_set data_flow::live_at(const item& function, std::size_t position, bool surely, part of) const {
  register_set live = 0;
  walk(function, position, registers::scratch, [&](const instruction& one, register_set unwritten) {
    // clang copies a flag with the rest of its register, whatever that holds.
    const register_set rest = surely && one.copies ? one.points_with : one.reads_beyond_low_byte;
    live |= unwritten & (of == part::low_byte ? one.reads | one.points_with : rest);
    if (one.goes == flow::returns && !surely) live |= unwritten & registers::results;
    if (!leaves(function, one))
      return unwritten & ~one.overwrites & ~(of == part::low_byte ? one.overwrites_low_byte : 0);
    const item* callee = build_.callee_of(function, one);
    if (!surely) live |= unwritten & (callee != nullptr ? arguments_of(*callee) : registers::arguments);
    if (surely && callee != nullptr && callee != &function) live |= unwritten & sure_arguments_of(*callee);
    return one.goes == flow::call
               ? unwritten & ~(callee != nullptr ? changed_by(*callee) : registers::scratch)
               : unwritten;
  });
  return live;
}

register_set data_flow::arguments_of(const item& function) const {
  // Recursion finds the cautious value.
  if (arguments_.try_emplace(&function, registers::arguments).second)
    arguments_[&function] = live_at(function, 0, false) & registers::arguments;
  return arguments_[&function];
}

register_set data_flow::sure_arguments_of(const item& function) const {
  if (sure_arguments_.try_emplace(&function, 0).second)
    sure_arguments_[&function] = live_at(function, 0, true) & registers::arguments;
  return sure_arguments_[&function];
}

bool data_flow::can_return(const item& function) const {
  return std::ranges::any_of(function.code, [&](const instruction& each) {
    return each.goes == flow::returns || (each.goes != flow::call && leaves(function, each));
  });
}

bool data_flow::is_in_loop(const item& function, std::size_t position) const {
  bool comes_back = false;
  walk(function, position + 1, 1, [&](const instruction& one, register_set going) {
    comes_back |= &one == &function.code[position];
    return going;
  });
  return comes_back;
}

}  // namespace compart::diff
