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
  const compartment& rules;
  const slot& route;
  std::size_t position;
  caller made_by;
  void* target;
};

// Whether the call goes to the library as it would without compart.
inline bool is_unprotected(const continuation& call) {
  return !call.rules.is_protected() && call.made_by == caller::application;
}

inline ledger& open_ledger(level& own, const continuation& call, const word* arguments) {
  ledger& book = ledger_of(own);
  book.function = &call.function.type;
  book.library_code = call.rules.code;
  book.made_by = call.made_by;
  book.calling_level = own.outer;
  book.numbered_stub = arch::callback_stub;
  for (std::size_t index = 0; index < book.function->parameters.count; ++index)
    book.values[index] = arguments[index];
  return book;
}

[[gnu::noinline]] inline void lend_to_library(level& own) {
  const suspecting calling_library{own, own.loans->made_by == caller::library ? own.outer : nullptr};
  lend_arguments(*own.loans, argument_area_of(own).values);
}

[[gnu::noinline]] inline result_words lend_run_and_settle(level& own, void* target) {
  int& error = errno;
  int kept_error = error;
  lend_to_library(own);
  error = kept_error;
  result_words result = run_locked(own, *own.loans->function, target);
  kept_error = error;
  result.first = settle(own, result.first);
  error = kept_error;
  return result;
}

[[gnu::noinline]] inline result_words call_library(level& own, const continuation& call,
                                                   const word* arguments) {
  open_pages_between();
  if (call.rules.remote != nullptr) return call.rules.remote->call(own, call, arguments);
  if (is_unprotected(call)) {
    word* values = argument_area_of(own).values;
    std::copy_n(arguments, call.function.type.parameters.count, values);
    return invoke(call.function.type, call.target, values);
  }
  open_ledger(own, call, arguments);
  if (call.rules.fails_calls()) return call_or_fail(own, call.target, arguments, lend_run_and_settle);
  return lend_run_and_settle(own, call.target);
}

[[gnu::noinline]] inline result_words call_library_formatted(level& own, const continuation& call,
                                                             const word* arguments) {
  if (call.made_by != caller::application) {
    // Formatting with SAFE open would let the calling library read it through %s.
    os::die("{} takes printf arguments, so another wrapped library cannot call it.",
            call.function.site.function);
  }
  return with_format_applied(call.function.type, arguments,
                             [&](word* formatted) { return call_library(own, call, formatted); });
}

[[gnu::noinline]] inline result_words call_replacement(level& own, const continuation& call,
                                                       const word* arguments) {
  open_pages_between();
  caller made_by = call.made_by;
  if (made_by == caller::library) {
    // A replacement runs with SAFE open, so it must not be handed a library's pointers unchecked.
    ledger& book = open_ledger(own, call, arguments);
    lend_to_library(own);
    book.abandon();
    made_by = caller::replacement_for_library;
  }
  const replacement& next = *call.route.replacements[call.position];
  return next.run(next.closure,
                  {call.function, call.rules, call.route, call.position + 1, made_by, call.target},
                  arguments);
}

[[gnu::noinline]] inline void settle_in_hindsight(level& own, const continuation& call, const word* arguments,
                                                  word result) {
  const os::errno_keeper keeper;
  open_pages_between();
  ledger& book = open_ledger(own, call, arguments);
  lend_in_hindsight(book);
  settle(own, result);
}

// False if the call needs the whole path, and has not been made.
inline bool call_library_lightly(level& own, const continuation& call, const word* arguments, word& result) {
  const signature& type = call.function.type;
  if (!type.is_light || !call.rules.is_protected() || call.rules.fails_calls() ||
      call.rules.remote != nullptr)
    return false;
  ledger& book = ledger_of(own);
  if (!watch_arguments(book, type, arguments, call.rules.code)) return false;
  result = run_locked_on_integers(own, type, call.target, arguments);
  if (!ended_as_usual(book)) [[unlikely]]
    settle_in_hindsight(own, call, arguments, result);
  return true;
}

inline result_words reach_library(level& own, const continuation& call, const word* arguments) {
  if (call.target == nullptr) {
    os::die("{} was called, but the installed {} does not have it. Install a newer version.",
            call.function.site.function, call.function.declared_in->soname);
  }
  if (word result = 0; call_library_lightly(own, call, arguments, result)) return {result, 0};
  return takes_format(call.function.type) ? call_library_formatted(own, call, arguments)
                                          : call_library(own, call, arguments);
}

inline result_words proceed(level& own, const continuation& call, const word* arguments) {
  if (call.position < call.route.replacements.size()) return call_replacement(own, call, arguments);
  if (call.route.chooses_copy == nullptr) return reach_library(own, call, arguments);
  open_pages_between();
  return call.route.chooses_copy(own, call, arguments);
}

// What a replacement's `next` does.
[[gnu::noinline, gnu::no_sanitize_address]] inline result_words continue_call(const continuation& call,
                                                                              const word* arguments) {
  if (call.position < call.route.replacements.size())
    return call_replacement(innermost_level(), call, arguments);
  call_scope scope{call.function.site};
  // Anew, since the replacement may pass on a handle from a copy that is younger than its call.
  const slot& route = pin(scope.own(), *call.function.bound->owner, call.function.bound->index);
  return scope.returning(proceed(
      scope.own(), {call.function, call.rules, route, SIZE_MAX, call.made_by, route.target}, arguments));
}

[[gnu::noinline, gnu::no_sanitize_address]] inline result_words begin_call(const wrapped_function& function,
                                                                           const word* arguments,
                                                                           caller made_by) {
  const library& owner = *function.bound->owner.load(std::memory_order_acquire);
  call_scope scope{function.site};
  scope.own().counters[owner.rules.index].calls.add(1);
  const slot& route = pin(scope.own(), owner, function.bound->index);
  return scope.returning(
      proceed(scope.own(), {function, owner.rules, route, 0, made_by, route.target}, arguments));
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
