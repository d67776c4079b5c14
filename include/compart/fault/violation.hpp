#pragma once

#include <compart/fault/tally.hpp>

// What follows a violation: the process ends, or the call that it happened in fails.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Where a call in `fail` mode goes on after a violation.
struct recovery_point {
  void* resume = nullptr;
  bool can_fail = false;           // the function has a way to tell its caller
  bool called_by_library = false;  // with no code of the application's in between
  bool may_hold_stdio = false;
  incident found;  // with no site if it is only the failure of an inner call
};

// The call that a level is in, or that started its thread.
inline call_site site_of(const level* frame) {
  const call_site* site = frame != nullptr ? frame->site.load() : nullptr;
  return site != nullptr ? *site : call_site{"a wrapped library", "a thread of its own", nullptr};
}

inline violation_mode mode_of(const call_site& site) {
  return site.home != nullptr ? site.compartment().on_violation : process().defaults.on_violation;
}

// A function that cannot say that it failed fails the wrapped call around it.
inline bool can_fail_call(const level* frame) {
  for (; frame != nullptr && frame->recovery != nullptr; frame = frame->outer) {
    if (frame->recovery->can_fail) return true;
    if (!frame->recovery->called_by_library) break;
  }
  return false;
}

[[gnu::cold]] inline const char* why_call_cannot_fail(const level* culprit) {
  if (this_thread().in_allocator) return "malloc found its own heap damaged";
  if (culprit != nullptr && culprit->is_by_name()) return "no description says how this function fails";
  if (culprit == nullptr || culprit->recovery == nullptr) return "it happened outside the caller's own call";
  return "this function has no way to say that it failed";
}

[[noreturn, gnu::cold]] inline void abort_on(const level* culprit, incident& found, ucontext_t* interrupted) {
  describe_block(found);
  print_report(found, interrupted);
  if (mode_of(found.site) == violation_mode::fail) {
    os::say("the process ends although the mode is fail, because {}.", why_call_cannot_fail(culprit));
  }
  tell_hook(found, violation_action::abort);
  this_thread().dying = true;
  std::abort();
}

// Counts and reports a violation, and aborts unless the culprit's call can fail. The caller has the
// application's rights, and goes on at the point that is returned.
[[gnu::cold]] inline recovery_point& contain(const level* culprit, incident& found, ucontext_t* interrupted) {
  level& frame = innermost_level();
  frame.suspect = nullptr;
  count_violation(frame, found.site, found.what.c_str());
  if (this_thread().in_allocator || !can_fail_call(culprit)) abort_on(culprit, found, interrupted);
  const bool reported = process().violations->limiter.admits();
  if (reported || process().violations->hook.is_set()) describe_block(found);
  if (reported) print_report(found, interrupted);
  culprit->recovery->found = found;
  return *culprit->recovery;
}

// A violation that compart's own checks found.
[[noreturn, gnu::cold, gnu::noinline]] inline void blame_erased(const level* culprit, violation_kind kind,
                                                                word address, fmt::string_view format,
                                                                fmt::format_args args) {
  incident found{site_of(culprit), kind, address, {}};
  found.what.add_erased(format, args);
  arch::compart_resume(contain(culprit, found, nullptr).resume);
}

template <class... Args>
[[noreturn]] void failed_check(fmt::format_string<const Args&...> format, const Args&... args) {
  blame_erased(this_thread().innermost, violation_kind::bad_result, 0, format_text(format),
               fmt::make_format_args(args...));
}

[[noreturn, gnu::cold]] inline void points_into_safe(const level* culprit, const char* what, word address) {
  blame_erased(culprit, violation_kind::bad_result, address, "{} points into SAFE at {:#x}",
               fmt::make_format_args(what, address));
}

// While it lives, compart follows pointers that a library gave it, and a fault is that library's violation.
class suspecting {
 public:
  suspecting(level& frame, const level* suspect) : frame_{frame} {
    frame_.suspect = suspect;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  suspecting(const suspecting&) = delete;
  suspecting& operator=(const suspecting&) = delete;
  ~suspecting() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    frame_.suspect = nullptr;
  }

 private:
  level& frame_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
