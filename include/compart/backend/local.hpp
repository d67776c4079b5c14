#pragma once

#include <compart/backend/backend.hpp>
#include <compart/backend/crossing.hpp>
#include <compart/backend/local_callback.hpp>
#include <compart/marshal/poison.hpp>
#include <compart/os/stdio_locks.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A library in this process, with SAFE locked while it runs.
class local_backend : public backend {
 public:
  ending attempt(level& frame, const library_call& call, result_words& result) const override {
    ledger& ledger = open_ledger(frame, call.type, call.made_by, call.arguments);
    const local_memory memory{ledger, call.compartment.code, call.compartment.fails_calls()};
    if (call.compartment.fails_calls()) return attempt_with_recovery(ledger, call.target, result);
    result = marshal_and_run(ledger, call.target);
    return ending::returned;
  }

 protected:
  ~local_backend() = default;

 private:
  virtual result_words run(level& frame, const signature& type, void* target) const = 0;

  [[gnu::noinline]] result_words marshal_and_run(ledger& ledger, void* target) const {
    level& frame = *ledger.frame;
    int& error = errno;
    int kept_error = error;
    lend_arguments(ledger, argument_area_of(frame).values);
    error = kept_error;
    result_words result = run(frame, *ledger.function, target);
    kept_error = error;
    {
      const suspecting library{frame, &frame};
      result = settle(ledger, result);
    }
    update_handles(ledger, result.first);
    ledger.close();
    error = kept_error;
    return result;
  }

  [[gnu::noinline, gnu::no_sanitize_address]] ending attempt_with_recovery(ledger& ledger, void* target,
                                                                           result_words& result) const {
    choose_resources(ledger);
    if ((has_poisoned_handle(ledger) || ledger.resources->poisoned) && !ledger.function->ignores_poison)
      return ending::failed;

    recovery_point point;
    point.can_fail = can_tell_failure(ledger);
    point.called_by_library = ledger.made_by == caller::library;
    const unsigned postponements = this_thread().postponements;
    const arch::float_mode callers_mode;
    level& frame = *ledger.frame;
    auto make = [&] { result = marshal_and_run(ledger, target); };
    frame.recovery = &point;
    const bool returned = arch::compart_attempt(
        &point.resume, [](void* pointer) { (*static_cast<decltype(make)*>(pointer))(); }, &make);
    frame.recovery = nullptr;
    if (returned) return ending::returned;

    callers_mode.restore();
    clear_up_after(frame, point, postponements);
    poison(ledger);
    if (point.found.site.library != nullptr) tell_hook(point.found, violation_action::fail);
    return ending::failed;
  }

  [[gnu::cold]] static void clear_up_after(level& frame, const recovery_point& point,
                                           unsigned postponements) {
    regain_rights();
    this_thread().fault_escape = nullptr;
    while (this_thread().innermost != &frame) abandon_innermost_call();
    while (this_thread().postponements > postponements) allow_handlers();
    frame.guard->take_charge();
    frame.calls_library = false;
    frame.suspect = nullptr;
    if (point.may_hold_stdio) os::release_stdio_locks();
    if (point.found.kind == violation_kind::stack_overflow)
      os::advise({frame.stack.begin, frame.stack.size - arch::page_size}, MADV_DONTNEED);

    // The frames that were skipped: all of the library's, and ours that led to it.
    constexpr std::size_t gate_frames = std::size_t{32} << 10;
    os::forget_frames(frame.stack);
    os::forget_frames({address_of(point.resume) - gate_frames, gate_frames});
  }
};

class pkey_backend final : public local_backend {
  result_words run(level& frame, const signature& type, void* target) const override {
    return run_with_key(frame, type, target);
  }
};

class mprotect_backend final : public local_backend {
  result_words run(level& frame, const signature& type, void* target) const override {
    return run_with_pages_locked(frame, type, target);
  }
};

// The call goes to the library as it would without compart, unless a locked library makes it.
class no_backend final : public local_backend {
 public:
  ending attempt(level& frame, const library_call& call, result_words& result) const override {
    if (call.made_by != caller::application) return local_backend::attempt(frame, call, result);
    open_pages_between();
    word* values = argument_area_of(frame).values;
    std::copy_n(call.arguments, call.type.parameters.count, values);
    result = invoke(call.type, call.target, values);
    return ending::returned;
  }

 private:
  result_words run(level& frame, const signature& type, void* target) const override {
    return uses_keys() ? run_with_key(frame, type, target) : run_with_pages_locked(frame, type, target);
  }
};

inline const backend& local_backend_for(backend_kind kind) {
  static constexpr pkey_backend with_key;
  static constexpr mprotect_backend with_pages;
  static constexpr no_backend without;
  if (kind == backend_kind::pkey) return with_key;
  return kind == backend_kind::mprotect ? static_cast<const backend&>(with_pages) : without;
}

}  // namespace compart::detail
#pragma GCC visibility pop
