#pragma once

#include <compart/fault/application_handler.hpp>
#include <compart/fault/event.hpp>
#include <compart/fault/rehearsal.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Lets application code at SAFE. False if the lock did not cause the fault.
inline bool admit_application(const fault& event) {
  if (!event.is_memory_access()) return false;
  // Signal handlers, and threads older than the key, start with it denied.
  if (event.info.si_code == SEGV_PKUERR) {
    if (!uses_keys() || static_cast<int>(event.info.si_pkey) != process().key) return false;
    event.set_key_bits(0);
    return true;
  }
  return uses_page_lock() && event.is_safe_access() &&
         (open_pages_between() || process().pages->wait_after_fault(event.address()));
}

// Returning from the handler, not jumping out, puts back the signal mask.
[[gnu::cold]] inline void fail_interrupted_call(const fault& event, const level* culprit, incident& found) {
  recovery_point& point = contain(culprit, found, event.context.native());
  point.may_hold_stdio = !found.site.compartment().code.contains(event.context.instruction());
  event.set_key_bits(0);
  event.context.resume_at(point.resume);
}

[[gnu::cold]] inline void on_library_fault(const fault& event) {
  const level* culprit = this_thread().innermost;
  if (event.is_safe_access() && mode_of(site_of(culprit)) == violation_mode::log &&
      this_thread().stepping_at == 0) {
    return let_access_through(event);
  }
  unlock();
  incident found = incident_of(event, culprit);
  fail_interrupted_call(event, culprit, found);
}

// The callbacks of a call by name run with the library's rights, and may count on a handler of the program's,
// as a garbage collector does.
[[gnu::cold]] inline bool is_for_applications_handler(const fault& event) {
  const level* running = this_thread().innermost;
  if (running == nullptr || !running->is_by_name() ||
      (event.is_memory_access() && in_safe(event.address())) ||
      !has_handler(application_action(event.signal)))
    return false;
  bool is_in_callback = false;
  until_fault([&] { is_in_callback = module_of_callback(*running, event.context.native()).found(); });
  return is_in_callback;
}

// False unless compart faulted while it followed a library's pointer.
[[gnu::cold]] inline bool blame_suspect(const fault& event) {
  const level* frame = this_thread().innermost;
  if (frame == nullptr || frame->suspect == nullptr || (event.signal != SIGSEGV && event.signal != SIGBUS))
    return false;
  incident found{site_of(frame->suspect), violation_kind::bad_result, event.address(), {}};
  found.what.add("a pointer that it gave leads to memory that cannot be used, at {:#x}", found.address);
  fail_interrupted_call(event, frame->suspect, found);
  return true;
}

[[gnu::cold]] inline void explain_read_past_copy(const fault& event) {
  const violation_log& log = *process().violations;
  if (log.on_application_fault != nullptr && event.is_memory_access())
    log.on_application_fault(event.address());
  for (const guard_label& each : std::span{log.guards, log.guard_count.load()}) {
    if (!event.is_memory_access() || event.address() - each.page >= arch::page_size) continue;
    os::say(
        "the program went past the end of {} of {}. It has a copy of that, which is as long as the wrapper "
        "describes it. If the library gives more, correct the description.",
        each.parameter.c_str(), each.function);
  }
}

[[gnu::cold, gnu::noinline]] inline void on_fault(int signal, siginfo_t* info, void* context) {
  open_key();
  const fault event{signal, *info, arch::signal_context{context}};
  if (this_thread().dying && signal != SIGABRT) {
    // We are PID 1, where SIGABRT does nothing and abort() ends in a fault.
    const struct sigaction by_default {};
    __sigaction(SIGABRT, &by_default, nullptr);
    (void)raise(SIGABRT);
    _exit(128 + SIGABRT);
  }
  if (event.is_own_doing() && !this_thread().dying) {
    const os::errno_keeper keeper;
    if (signal == SIGTRAP && finish_step(event)) return;
    void** const escape = this_thread().fault_escape;
    if (escape == nullptr && event.in_library()) {
      if (!is_for_applications_handler(event)) return on_library_fault(event);
    } else {
      if (admit_application(event) || blame_suspect(event)) return;
      if (escape != nullptr) return event.context.resume_at(*escape);
      explain_read_past_copy(event);
    }
  }
  if (application_action(signal).sa_handler == SIG_DFL) note_crash();
  pass_to_application(signal, info, context);
}

}  // namespace compart::detail
#pragma GCC visibility pop
