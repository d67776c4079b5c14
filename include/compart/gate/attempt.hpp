#pragma once

#include <compart/backend/backend.hpp>
#include <compart/gate/function.hpp>
#include <compart/gate/scope.hpp>
#include <compart/marshal/poison.hpp>

// From the gate to a back end, until the call has returned or failed.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What is left of a call: the replacements from `position` on, then the library.
struct continuation {
  const wrapped_function& function;
  const struct compartment& compartment;
  const slot& route;
  std::size_t position;
  caller made_by;
  void* target;
  // In place of the function's own. It is read while SAFE is locked, so it cannot lie on the caller's stack.
  const signature* type = nullptr;
};

// Tells the caller in the way that the function has, or fails the call around it.
[[gnu::cold]] inline word fail_call(level& frame, const library_call& call) {
  count_failed_call(site_of(&frame));
  ledger& ledger = ledger_of(frame);
  const bool can_fail = can_tell_failure(ledger);
  const used_handle* first = ledger.first_handle();
  const known_callback of_created = first == nullptr ? error_handler_of_created(ledger) : known_callback{};
  const word handle = first != nullptr           ? first->address
                      : of_created.function != 0 ? ledger.created.address
                                                 : 0;
  ledger.memory = nullptr;
  discard_handles(ledger);
  ledger.close();
  if (can_fail)
    return failure_of(call.type, call.arguments, handle, call.made_by,
                      "compart stopped a violation in the library", of_created);
  if (call.made_by == caller::library && can_fail_call(frame.outer))
    arch::compart_resume(frame.outer->recovery->resume);
  os::die("{} was given a poisoned handle, and has no way to say that it failed.", call.type.name);
}

// `prepare` runs before each attempt, and returns the instance that has to take it, or zero.
template <class Prepare>
result_words attempt_until_done(level& frame, const continuation& rest, const word* arguments,
                                Prepare prepare) {
  library_call call{rest.type != nullptr ? *rest.type : rest.function.type,
                    rest.compartment,
                    rest.made_by,
                    rest.target,
                    arguments,
                    rest};
  for (result_words result{};; ++call.tries) {
    call.instance = prepare();
    const ending end = rest.compartment.backend->attempt(frame, call, result);
    if (end == ending::returned) return result;
    if (end == ending::failed) return {fail_call(frame, call), 0};
  }
}

// A call of compart's own, to one copy of a library and past any replacements. Zero if that lacks the
// function.
[[gnu::cold, gnu::noinline, gnu::no_sanitize_address]] inline word call_copy(const wrapped_function& function,
                                                                             const library_copy& copy,
                                                                             const word* arguments) {
  call_scope scope{function.site};
  const slot& pinned = pin(scope.frame(), *function.bound->owner, function.bound->index);
  void* target = pinned.target_in(copy);
  const continuation rest{function, copy.compartment, pinned, 0, caller::application, target};
  return scope
      .returning(target != nullptr
                     ? attempt_until_done(scope.frame(), rest, arguments, [] { return word{0}; })
                     : result_words{})
      .first;
}

}  // namespace compart::detail
#pragma GCC visibility pop
