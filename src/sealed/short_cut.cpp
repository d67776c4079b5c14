// A call with only numbers needs no copy, and most often nothing but the crossing. If the library does ask
// for something, or faults, the whole path takes the call over.

#include <compart/gate/short_cut.hpp>

#include "helper/program.hpp"
#include "sealed.hpp"
#include "sealed_line.hpp"

namespace compart::detail::remote::sealed {
namespace {

recent_line& recent_for(const library& owner) {
  return own_crossing->recent[owner.compartment.index % std::size(own_crossing->recent)];
}

[[gnu::noinline]] crossed call_and_note_line(const word (&values)[arch::short_cut_arguments],
                                             const binding& bound) {
  const auto [a0, a1, a2, a3, a4] = values;
  const crossed made = compart_call_in_full(a0, a1, a2, a3, a4, bound.function);
  if (own_crossing == nullptr || this_thread().in_handler || inside_library()) return made;
  const os::errno_keeper keeper;
  const handlers_postponed whole;
  const library& owner = *bound.owner;
  const std::shared_ptr<helper> copy = static_cast<program*>(owner.compartment.remote)->current();
  if (copy == nullptr) return made;
  const os::locked lock{copy->lines_mutex};
  const auto own = std::ranges::find(copy->lines, conversation::number_of_this_thread(), &line::user);
  if (own != copy->lines.end()) recent_for(owner) = {&owner, copy, static_cast<sealed_line*>(*own)};
  return made;
}

[[gnu::noinline]] result_words go_on_in_full(level& frame, const binding& bound, const slot& route,
                                             const word* values) {
  const continuation rest{*bound.function, bound.owner.load()->compartment, route, 0, caller::application,
                          route.direct};
  return attempt_until_done(frame, rest, values, [] { return word{0}; });
}

}  // namespace

// gcc would carry ASan's marks for its variables into a caller that never clears them.
[[gnu::always_inline, gnu::no_sanitize_address]] inline bool sealed_line::call_with_numbers(
    word target, const word (&values)[arch::short_cut_arguments], word& result) {
  is_busy.store(true, std::memory_order_relaxed);
  count_calls(+1);
  open_sealing_key(place_.memory.key);
  start_frame* const frame = &start_frame::on(spare_stacks_.back().end());
  std::ranges::copy(values, frame->integers);
  frame->target = target;
  frame->caller = place_.caller;
  const arch::float_mode callers_mode;
  int &own_error = errno, &its_error = thread.error_number();
  its_error = own_error;
  stop stopped;
  thread.cross(address_of(frame), compart_sealed_start, stopped);
  if (stopped.reason != stop_reason::returned) [[unlikely]] {
    begun_.emplace(spare_stacks_.back(), 0, nullptr).note(stopped);
    begun_->callers_mode = callers_mode;
    return false;
  }
  own_error = its_error;
  result = stopped.registers.integers[0];
  count_calls(-1);
  is_busy.store(false, std::memory_order_relaxed);
  return true;
}

[[gnu::no_sanitize_address]] crossed cross_with_numbers(word a0, word a1, word a2, word a3, word a4,
                                                        const binding* bound) {
  const word values[] = {a0, a1, a2, a3, a4};
  const library& owner = *bound->owner.load(std::memory_order_relaxed);
  if (!is_armed(own_crossing) || this_thread().in_handler || inside_library() ||
      recent_for(owner).owner != &owner)
    return call_and_note_line(values, *bound);
  open_key();
  {
    call_scope scope{bound->function->site};
    level& frame = scope.frame();
    const slot& route = pin(frame, owner, bound->index);
    ledger& ledger = ledger_of(frame);
    sealed_line* used = recent_for(owner).used;
    std::shared_ptr<helper> copy = route.direct != nullptr ? recent_for(owner).copy.lock() : nullptr;
    const word target = copy != nullptr && copy->takes_new_handles() && used->can_cut_short()
                            ? copy->address_if_at_hand(static_cast<const symbol*>(route.direct)->index)
                            : 0;
    if (target != 0) {
      frame.counters[owner.compartment.index].calls.add(1);
      // The ledger lets go of it, since a signal handler may jump over this frame.
      used->in = std::move(copy);
      ledger.function = &bound->function->type;
      ledger.state = used;
      word result = 0;
      if (!used->call_with_numbers(target, values, result))
        return {scope.returning(go_on_in_full(frame, *bound, route, values)).first, 1};
      ledger.state = nullptr;
      ledger.function = nullptr;
      copy = std::move(used->in);
      return {scope.returning({result, 0}).first, 1};
    }
    scope.returning({});
  }
  return call_and_note_line(values, *bound);
}

}  // namespace compart::detail::remote::sealed
