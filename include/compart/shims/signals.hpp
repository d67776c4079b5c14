#pragma once

#include <pthread.h>

#include <csignal>

#include <compart/lock/safe_lock.hpp>
#include <compart/shims/interpose.hpp>

// The application's handlers go to the chain, and the fault signals are never blocked, since a thread that
// waits for SAFE does so in a fault.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constinit checked<void*> next_sigaction, next_sigmask, next_attribute_mask;

[[gnu::cold, gnu::noinline]] inline int change_alternate_stack(const stack_t* wanted, stack_t& before) {
  if (!compart_module.started) return static_cast<int>(syscall(SYS_sigaltstack, wanted, &before));
  const handlers_postponed whole;
  if (syscall(SYS_sigaltstack, wanted, &before) != 0) return -1;
  const key_opened open;
  if (thread_record* record = record_of_this_thread()) {
    before = record->alternate.as_application_sees(before);
    if (wanted != nullptr && handles_faults() && !borrows_parents_memory()) record->alternate.ensure_room();
  }
  return 0;
}

extern "C" {

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sigaction(int signal,
                                                                     const struct sigaction* action,
                                                                     struct sigaction* previous) noexcept {
  auto* next = next_definition<decltype(compart_sigaction)>(next_sigaction, "sigaction");
  // Another module's copy of this function may have been first.
  if (!handles_faults() || signal < 1 || signal >= NSIG || (action != nullptr && is_ours(*action)))
    return next(signal, action, previous);
  const struct sigaction recorded = application_action(signal);
  struct sigaction given {
  }, found{};
  if (action != nullptr) given = *action;
  const bool is_fault = is_handled_signal(signal);
  // A library's own handler must not get the application's rights.
  if (action != nullptr && (is_fault || !inside_library()) && !borrows_parents_memory())
    given = stand_in_for(signal, given);
  remove_faults(given.sa_mask);
  // A sanitizer would keep the fault signals for itself.
  if ((is_fault ? __sigaction : next)(signal, action != nullptr ? &given : nullptr, &found) != 0) return -1;
  if (previous != nullptr) *previous = is_ours(found) ? recorded : found;
  return 0;
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_pthread_sigmask(int how, const sigset_t* signals,
                                                                           sigset_t* previous) noexcept {
  auto* next = next_definition<decltype(compart_pthread_sigmask)>(next_sigmask, "pthread_sigmask");
  if (!handles_faults() || signals == nullptr || how == SIG_UNBLOCK) return next(how, signals, previous);
  sigset_t wanted = *signals;
  remove_faults(wanted);
  return next(how, &wanted, previous);
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sigprocmask(int how, const sigset_t* signals,
                                                                       sigset_t* previous) noexcept {
  const int error = compart_pthread_sigmask(how, signals, previous);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_set_attribute_mask(pthread_attr_t* attributes,
                                                                              const sigset_t* signals) {
  auto* next = next_definition<decltype(compart_set_attribute_mask)>(next_attribute_mask,
                                                                     "pthread_attr_setsigmask_np");
  if (!handles_faults() || signals == nullptr) return next(attributes, signals);
  sigset_t wanted = *signals;
  remove_faults(wanted);
  return next(attributes, &wanted);
}

// ASan calls this before each function that does not return, ours too, and after a cancellation, when the
// stack still has the marks of frames that are gone.
[[gnu::used, gnu::cold, gnu::noinline, gnu::no_sanitize_address]] inline int compart_sigaltstack(
    const stack_t* wanted, stack_t* previous) noexcept {
  static constinit thread_local bool is_under_way;
  const bool is_sanitized = os::has_address_sanitizer();
  if (is_sanitized && is_under_way) return static_cast<int>(syscall(SYS_sigaltstack, wanted, previous));
  stack_t before;
  if (is_sanitized) {
    is_under_way = true;
    constexpr std::size_t reach = 2'048;
    __asan_unpoison_memory_region(bytes_at(address_of(&before + 1) - reach), reach);
  }
  const int result = change_alternate_stack(wanted, before);
  if (result == 0 && previous != nullptr) *previous = before;
  if (is_sanitized) is_under_way = false;
  return result;
}
}

// dlsym may not be called from a signal handler, and these functions may.
[[gnu::cold, gnu::noinline]] inline void resolve_signal_functions() {
  compart_sigaction(SIGINT, nullptr, nullptr);
  compart_pthread_sigmask(SIG_BLOCK, nullptr, nullptr);
}

}  // namespace compart::detail
#pragma GCC visibility pop
