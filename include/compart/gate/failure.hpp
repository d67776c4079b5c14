#pragma once

#include <compart/gate/crossing.hpp>
#include <compart/marshal/poison.hpp>
#include <compart/os/sanitizers.hpp>
#include <compart/os/stdio_locks.hpp>

// A call in `fail` mode.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline void clear_up_after(level& frame, const recovery_point& point) {
  regain_rights();
  while (this_thread().innermost != &frame) abandon_innermost_call();
  frame.guard->take_charge();
  frame.calls_library = false;
  frame.suspect = nullptr;
  if (point.may_hold_stdio) os::release_stdio_locks();
  if (point.found.kind == violation_kind::stack_overflow) {
    os::advise({frame.stack.begin, frame.stack.size - arch::page_size}, MADV_DONTNEED);
  }
  // The frames that were skipped: all of the library's, and ours that led to it.
  constexpr std::size_t gate_frames = std::size_t{32} << 10;
  os::forget_frames(frame.stack);
  os::forget_frames({address_of(point.resume) - gate_frames, gate_frames});
}

[[gnu::cold]] inline word fail_call(level& frame, ledger& ledger, const word* arguments, word handle,
                                    bool can_fail) {
  const signature& function = *ledger.function;
  const caller made_by = ledger.made_by;
  discard_handles(ledger);
  ledger.close();
  if (can_fail)
    return failure_of(function, arguments, handle, made_by, "compart stopped a violation in the library");
  if (made_by == caller::library && can_fail_call(frame.outer))
    arch::compart_resume(frame.outer->recovery->resume);
  os::die("{} was given a poisoned handle, and has no way to say that it failed.", function.name);
}

// `run` makes the call with the level's ledger, which is open, and closes it.
[[gnu::noinline, gnu::no_sanitize_address]] inline result_words call_or_fail(
    level& frame, void* target, const word* arguments, result_words (*run)(level&, void*)) {
  ledger& ledger = ledger_of(frame);
  const signature& function = *ledger.function;
  const handles_of_call handles = survey_handles(ledger);
  choose_resources(ledger, handles);
  recovery_point point;
  point.can_fail = can_tell_failure(function, handles.first.known);
  point.called_by_library = ledger.made_by == caller::library;
  if ((handles.any_poisoned || ledger.resources->poisoned) && !function.ignores_poison) {
    return {fail_call(frame, ledger, arguments, handles.first.address, point.can_fail), 0};
  }

  struct attempt {
    level& frame;
    void* target;
    result_words (*run)(level&, void*);
    result_words result;
  } call{frame, target, run, {}};
  const auto make = [](void* pointer) {
    attempt& asked = *static_cast<attempt*>(pointer);
    asked.result = asked.run(asked.frame, asked.target);
  };
  const arch::float_mode callers_mode;
  frame.recovery = &point;
  const bool returned = arch::compart_attempt(&point.resume, make, &call);
  frame.recovery = nullptr;
  if (returned) return call.result;

  callers_mode.restore();
  clear_up_after(frame, point);
  poison(ledger, handles.first);
  if (point.found.site.library != nullptr) tell_hook(point.found, violation_action::fail);
  return {fail_call(frame, ledger, arguments, handles.first.address, point.can_fail), 0};
}

}  // namespace compart::detail
#pragma GCC visibility pop
