#pragma once

#include <algorithm>
#include <cerrno>

#include <compart/backend/remote.hpp>
#include <compart/gate/callback.hpp>
#include <compart/gate/crossing.hpp>
#include <compart/gate/failure.hpp>
#include <compart/gate/function.hpp>
#include <compart/marshal/format.hpp>
#include <compart/marshal/lend.hpp>
#include <compart/marshal/light.hpp>
#include <compart/marshal/settle.hpp>
#include <compart/table/table.hpp>

// The path of a call.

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
};

// Whether the call goes to the library as it would without compart.
inline bool is_unprotected(const continuation& call) {
  return !call.compartment.is_protected() && call.made_by == caller::application;
}

inline ledger& open_ledger(level& frame, const continuation& call, const word* arguments) {
  ledger& ledger = ledger_of(frame);
  ledger.function = &call.function.type;
  ledger.library_code = call.compartment.code;
  ledger.made_by = call.made_by;
  ledger.calling_level = frame.outer;
  ledger.numbered_stub = arch::callback_stub;
  for (std::size_t index = 0; index < ledger.function->parameters.count; ++index)
    ledger.values[index] = arguments[index];
  return ledger;
}

[[gnu::noinline]] inline void lend_to_library(level& frame) {
  const suspecting calling_library{frame,
                                   ledger_of(frame).made_by == caller::library ? frame.outer : nullptr};
  lend_arguments(ledger_of(frame), argument_area_of(frame).values);
}

[[gnu::noinline]] inline result_words lend_run_and_settle(level& frame, void* target) {
  int& error = errno;
  int kept_error = error;
  lend_to_library(frame);
  error = kept_error;
  result_words result = run_locked(frame, *ledger_of(frame).function, target);
  kept_error = error;
  result.first = settle(frame, result.first);
  error = kept_error;
  return result;
}

[[gnu::noinline]] inline result_words call_library(level& frame, const continuation& call,
                                                   const word* arguments) {
  open_pages_between();
  if (call.compartment.remote != nullptr) return call.compartment.remote->call(frame, call, arguments);
  if (is_unprotected(call)) {
    word* values = argument_area_of(frame).values;
    std::copy_n(arguments, call.function.type.parameters.count, values);
    return invoke(call.function.type, call.target, values);
  }
  open_ledger(frame, call, arguments);
  if (call.compartment.fails_calls()) return call_or_fail(frame, call.target, arguments, lend_run_and_settle);
  return lend_run_and_settle(frame, call.target);
}

[[gnu::noinline]] inline result_words call_library_formatted(level& frame, const continuation& call,
                                                             const word* arguments) {
  if (call.made_by != caller::application) {
    // Formatting with SAFE open would let the calling library read it through %s.
    os::die("{} takes printf arguments, so another wrapped library cannot call it.",
            call.function.site.function);
  }
  return with_format_applied(call.function.type, arguments,
                             [&](word* formatted) { return call_library(frame, call, formatted); });
}

[[gnu::noinline]] inline result_words call_replacement(level& frame, const continuation& call,
                                                       const word* arguments) {
  open_pages_between();
  caller made_by = call.made_by;
  if (made_by == caller::library) {
    // A replacement runs with SAFE open, so it must not be handed a library's pointers unchecked.
    ledger& ledger = open_ledger(frame, call, arguments);
    lend_to_library(frame);
    ledger.abandon();
    made_by = caller::replacement_for_library;
  }
  const replacement& next = *call.route.replacements[call.position];
  const result_words result = next.run(
      next.closure, {call.function, call.compartment, call.route, call.position + 1, made_by, call.target},
      arguments);
  resume_call(frame);
  return result;
}

[[gnu::noinline]] inline void settle_in_hindsight(level& frame, const continuation& call,
                                                  const word* arguments, word result) {
  const os::errno_keeper keeper;
  open_pages_between();
  ledger& ledger = open_ledger(frame, call, arguments);
  lend_in_hindsight(ledger);
  settle(frame, result);
}

// False if the call needs the whole path, and has not been made.
inline bool call_library_lightly(level& frame, const continuation& call, const word* arguments,
                                 word& result) {
  const signature& type = call.function.type;
  if (!type.is_light || !call.compartment.is_protected() || call.compartment.fails_calls() ||
      call.compartment.remote != nullptr)
    return false;
  ledger& ledger = ledger_of(frame);
  if (!watch_arguments(ledger, type, arguments, call.compartment.code)) return false;
  result = run_locked_on_integers(frame, type, call.target, arguments);
  if (!ended_as_usual(ledger)) [[unlikely]]
    settle_in_hindsight(frame, call, arguments, result);
  return true;
}

inline result_words reach_library(level& frame, const continuation& call, const word* arguments) {
  if (call.target == nullptr) {
    os::die("{} was called, but the installed {} does not have it. Install a newer version.",
            call.function.site.function, call.function.declared_in->soname);
  }
  if (word result = 0; call_library_lightly(frame, call, arguments, result)) return {result, 0};
  return takes_format(call.function.type) ? call_library_formatted(frame, call, arguments)
                                          : call_library(frame, call, arguments);
}

inline result_words proceed(level& frame, const continuation& call, const word* arguments) {
  if (call.position < call.route.replacements.size()) return call_replacement(frame, call, arguments);
  if (call.route.chooses_copy == nullptr) return reach_library(frame, call, arguments);
  open_pages_between();
  return call.route.chooses_copy(frame, call, arguments);
}

// What a replacement's `next` does.
[[gnu::noinline, gnu::no_sanitize_address]] inline result_words continue_call(const continuation& call,
                                                                              const word* arguments) {
  if (call.position < call.route.replacements.size())
    return call_replacement(innermost_level(), call, arguments);
  call_scope scope{call.function.site};
  // Anew, since the replacement may pass on a handle from a copy that is younger than its call.
  const slot& route = pin(scope.frame(), *call.function.bound->owner, call.function.bound->index);
  return scope.returning(
      proceed(scope.frame(), {call.function, call.compartment, route, SIZE_MAX, call.made_by, route.target},
              arguments));
}

[[gnu::noinline, gnu::no_sanitize_address]] inline result_words begin_call(const wrapped_function& function,
                                                                           const word* arguments,
                                                                           caller made_by) {
  const library& owner = *function.bound->owner.load(std::memory_order_acquire);
  call_scope scope{function.site};
  scope.frame().counters[owner.compartment.index].calls.add(1);
  const slot& route = pin(scope.frame(), owner, function.bound->index);
  return scope.returning(
      proceed(scope.frame(), {function, owner.compartment, route, 0, made_by, route.target}, arguments));
}

// One wrapped library calls another: out through the gate, and in again.
[[gnu::noinline]] inline result_words call_from_library(const wrapped_function& function,
                                                        const word* arguments) {
  struct request {
    const wrapped_function& function;
    const word* arguments;
    result_words result;
  } nested{function, arguments, {}};
  run_outside(
      [](void* pointer) {
        request& asked = *static_cast<request*>(pointer);
        asked.result = begin_call(asked.function, asked.arguments, caller::library);
      },
      &nested, true);
  return nested.result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
