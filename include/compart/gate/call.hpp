#pragma once

#include <compart/backend/local.hpp>
#include <compart/fault/application_handler.hpp>
#include <compart/gate/attempt.hpp>
#include <compart/gate/settings.hpp>
#include <compart/marshal/format.hpp>

// The path of a call, from the end upwards: a level, the slot, replacements, a copy of the library, its back
// end.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::noinline]] inline result_words call_library(level& frame, const continuation& call,
                                                   const word* arguments) {
  const bool sets = call.function.type.sets != setting_scope::none;
  const bool has_settings =
      sets || call.function.bound->owner.load()->settings->is_used.load(std::memory_order_acquire);
  word instance = 0;
  const result_words result = attempt_until_done(
      frame, call, arguments, [&] { return instance = has_settings ? restore_settings(call) : 0; });
  if (sets && !call.function.type.failed(result.first)) remember_setting(call, arguments, instance);
  return result;
}

[[gnu::noinline]] inline result_words call_library_formatted(level& frame, const continuation& call,
                                                             const word* arguments) {
  if (call.made_by == caller::library) return call_library(frame, call, arguments);
  // Formatting with SAFE open would let the calling library read it through %s.
  if (call.made_by != caller::application)
    os::die("{} takes printf arguments, so a replacement cannot pass on another library's call to it.",
            call.function.site.function);
  return with_format_applied(call.function.type, arguments,
                             [&](word* formatted) { return call_library(frame, call, formatted); });
}

[[gnu::cold, gnu::noinline]] inline result_words call_library_by_case(level& frame, const continuation& call,
                                                                      const word* arguments) {
  // Its list could lead into SAFE, which is open by now.
  if (call.made_by != caller::application)
    os::die("{} takes variable arguments, so another gated library cannot call it.",
            call.function.site.function);
  word values[most_parameters];
  continuation chosen = call;
  chosen.type = &unpack_case(call.function.type, arguments, values);
  return call_library(frame, chosen, values);
}

[[gnu::cold, gnu::noinline]] inline result_words call_equivalent(level& frame, const signature& type,
                                                                 const word* arguments) {
  open_pages_between();
  const result_words result = type.invoke(bytes_at(type.equivalent()), arguments);
  resume_call(frame);
  return result;
}

inline result_words reach_library(level& frame, const continuation& call, const word* arguments) {
  if (call.function.type.equivalent != nullptr && call.made_by == caller::application &&
      call.compartment.kind != backend_kind::none)
    return call_equivalent(frame, call.function.type, arguments);
  if (call.target == nullptr) {
    os::die("{} was called, but the installed {} does not have it. Install a newer version.",
            call.function.site.function, call.function.declared_in->soname);
  }
  if (has_cases(call.function.type)) return call_library_by_case(frame, call, arguments);
  return (takes_format(call.function.type) ? call_library_formatted : call_library)(frame, call, arguments);
}

// A replacement runs with SAFE open, so it must not be handed a library's pointers unchecked.
[[gnu::cold]] inline void check_pointers_of_library(level& frame, const continuation& call,
                                                    const word* arguments) {
  ledger& ledger = ledger_of(frame);
  const local_memory memory{ledger, call.compartment.code, false};
  open_ledger(frame, call.function.type, call.made_by, arguments);
  ledger.forget_records();
  lend_arguments(ledger, argument_area_of(frame).values);
  ledger.abandon();
}

[[gnu::noinline]] inline result_words call_replacement(level& frame, const continuation& call,
                                                       const word* arguments) {
  open_pages_between();
  continuation rest = call;
  if (call.made_by == caller::library) {
    check_pointers_of_library(frame, call, arguments);
    rest.made_by = caller::replacement_for_library;
  }
  const replacement& next = *call.route.replacements[rest.position++];
  const result_words result = next.run(next.closure, rest, arguments);
  resume_call(frame);
  return result;
}

inline result_words proceed(level& frame, const continuation& call, const word* arguments) {
  if (call.position < call.route.replacements.size()) return call_replacement(frame, call, arguments);
  if (call.route.chooses_copy == nullptr) return reach_library(frame, call, arguments);
  open_pages_between();
  return call.route.chooses_copy(frame, call, arguments);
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

// One wrapped library calls another: out through the gate, and in again.
[[gnu::noinline]] inline result_words call_from_library(const wrapped_function& function,
                                                        const word* arguments) {
  // A format is applied here, with the caller's rights.
  return with_format_applied(function.type, arguments, [&](const word* formatted) {
    result_words result{};
    auto make = [&] { result = begin_call(function, formatted, caller::library); };
    run_outside([](void* pointer) { (*static_cast<decltype(make)*>(pointer))(); }, &make,
                outside_code::other_library);
    return result;
  });
}

inline result_words call_bound(const wrapped_function& function, const word* arguments) {
  if (inside_library()) return call_from_library(function, arguments);
  open_key();
  if (this_thread().has_fresh_handler) [[unlikely]]
    prepare_call_from_handler(function.site);
  return begin_call(function, arguments, caller::application);
}

}  // namespace compart::detail
#pragma GCC visibility pop
