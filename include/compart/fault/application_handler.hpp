#pragma once

#include <compart/fault/signal_chain.hpp>
#include <compart/fault/unwinding.hpp>

// The way from the kernel to a signal handler of the application's.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The signal comes again, as it was, once the thread is out of our code. False if it cannot.
[[gnu::cold]] inline bool postpone(int signal, const siginfo_t& info, const arch::signal_context& context) {
  // What the process queues for one of its own threads would fall behind later values.
  if (this_thread().is_stalled || (signal > SIGSYS && info.si_code == SI_QUEUE && info.si_pid == getpid()))
    return false;
  const os::errno_keeper keeper;
  const word bit = word{1} << (signal - 1);
  word before = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &bit, &before, sizeof bit);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, &info) != 0) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
    return false;
  }
  context.exchange_signal_mask(context.exchange_signal_mask(0) | bit);
  __atomic_fetch_or(&this_thread().postponed_signals, bit, __ATOMIC_RELAXED);
  return true;
}

// Where the application's own stack is free, or zero if the handler is on the right one already: the one that
// it would have had without compart, unless that is a small alternate one.
inline word stack_for_handler(const struct sigaction& action, int signal,
                              const arch::signal_context& context) {
  thread_record* record = record_of_this_thread();
  if (record == nullptr) return 0;
  // A jump from the library's stack might seem to go down, which _FORTIFY_SOURCE forbids.
  const level& innermost = *this_thread().innermost;
  const word interrupted = context.free_stack();
  const word usual = innermost.stack.contains(interrupted)
                         ? round_down(address_of(innermost.stacks.application), 16)
                         : interrupted;
  if (innermost.stack.contains(__builtin_frame_address(0))) return usual;

  // A handler for a fault that asks for an alternate stack may find no room anywhere else.
  const bool asks_for_alternate = (action.sa_flags & SA_ONSTACK) != 0;
  if (asks_for_alternate == is_handled_signal(signal) ||
      !record->alternate.has_diverted(asks_for_alternate, interrupted))
    return 0;
  record->alternate.move_from_under_handler();
  return usual;
}

[[gnu::cold, gnu::noinline]] inline void call_on_usual_stack(const struct sigaction& action, int signal,
                                                             siginfo_t* info, void* context) {
  level* const interrupted = this_thread().innermost;
  const auto handle = [&] {
    (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(signal, info, context)
                                        : action.sa_handler(signal);
  };
  auto call = [&] { interrupted != nullptr ? with_guard(*interrupted, handle) : handle(); };
  const word stack = stack_for_handler(action, signal, arch::signal_context{context});
  if (stack == 0) return call();
  if (in_safe(stack)) open_pages_between();
  arch::compart_call_on_stack(
      &call, [](void* pointer) { (*static_cast<decltype(call)*>(pointer))(); }, stack);
}

// With the application's rights, whatever the thread was doing. If the handler jumps out, the thread stays
// so.
[[gnu::cold, gnu::noinline]] inline void run_handler(const struct sigaction& action, int signal,
                                                     siginfo_t* info, void* context) {
  thread_slot& thread = this_thread();
  const thread_slot interrupted = thread;
  thread.has_fresh_handler = thread.in_handler = true;
  thread.handler_interrupts_us |= interrupted.postponements != 0;
  // The pages stay locked unless the handler needs them.
  const bool leaves_library = interrupted.library >= inside::call && !thread.handler_interrupts_us;
  if (leaves_library) thread.library = interrupted.library == inside::call ? inside::between : inside::no;
  thread.fault_escape = nullptr;
  thread.in_allocator = thread.is_stalled = false;
  thread.postponed_signals = thread.postponements = 0;

  call_on_usual_stack(action, signal, info, context);

  const os::errno_keeper keeper;
  if (leaves_library && interrupted.library == inside::call) lock_pages_for_call();
  if (leaves_library) thread.library = interrupted.library;
  // The return from a handler would take back a stack that was installed in it.
  if (interrupted.innermost == nullptr && thread.innermost != nullptr)
    arch::signal_context{context}.native()->uc_stack = signal_stacks::of_kernel();
  if ((action.sa_flags & SA_RESTART) == 0) ++thread.interruptions;
  thread.postponements = interrupted.postponements;
  thread.postponed_signals |= interrupted.postponed_signals;
  thread.fault_escape = interrupted.fault_escape;
  thread.in_allocator = interrupted.in_allocator;
  thread.is_stalled = interrupted.is_stalled;
  thread.handler_interrupts_us = interrupted.handler_interrupts_us;
  thread.in_handler = interrupted.in_handler;
  thread.has_fresh_handler = interrupted.has_fresh_handler;
}

inline bool resets_when_run(const struct sigaction& action) {
  return (static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0;
}

[[gnu::cold]] inline void on_other_signal(int signal, siginfo_t* info, void* context) {
  if (this_thread().postponements != 0 && postpone(signal, *info, arch::signal_context{context})) return;
  const key_opened open;
  const struct sigaction action = application_action(signal), by_default{};
  if (resets_when_run(action)) __sigaction(signal, &by_default, nullptr);
  // sigsuspend, ppoll and their kin may have blocked them.
  unblock_faults();
  run_handler(action, signal, info, context);
}

// For a fault that is not ours. Does what the kernel would have done without us.
[[gnu::cold]] inline void pass_to_application(int signal, siginfo_t* info, void* context) {
  struct sigaction action = application_action(signal);
  const bool sent = info->si_code <= 0;
  const struct sigaction by_default {};
  if (action.sa_handler == SIG_IGN && sent) return;
  if (!has_handler(action)) {
    // A fault comes again when we return, so the core dump shows it.
    __sigaction(signal, &by_default, nullptr);
    if (sent || signal == SIGTRAP || signal == SIGSYS) (void)raise(signal);
    return;
  }
  if (resets_when_run(action) && !borrows_parents_memory()) set_application_action(signal, by_default);
  remove_faults(action.sa_mask);
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&action.sa_mask, signal);
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &action.sa_mask, nullptr, sizeof(word));
  run_handler(action, signal, info, context);
}

[[gnu::cold, gnu::noinline]] inline void prepare_call_from_handler(const call_site& site) {
  if (this_thread().handler_interrupts_us) {
    os::die(
        "a signal handler called {}:{} while its thread was in the middle of compart's own work, and that "
        "signal "
        "could not wait. Block it round wrapped calls, or make the call outside the handler.",
        site.library, site.function);
  }
  const os::errno_keeper keeper;
  this_thread().has_fresh_handler = false;
  innermost_level();
  record_of_this_thread()->alternate.move_from_under_handler();
}

}  // namespace compart::detail
#pragma GCC visibility pop
