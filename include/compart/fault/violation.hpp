#pragma once

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include <compart/fault/backtrace.hpp>
#include <compart/heap/allocator.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/os/message.hpp>
#include <compart/thread/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The call that this thread is in, or that started it.
inline call_site current_site() {
  const level* innermost = this_thread().innermost;
  const call_site* site = innermost != nullptr ? innermost->site.load() : nullptr;
  return site != nullptr ? *site : call_site{"a wrapped library", "a thread of its own"};
}

// Says where in SAFE an address lies, and never what is there.
[[gnu::cold]] inline void describe_safe_address(os::line& text, word address) {
  // Other calls may keep the heap's metadata locked, and they may be waiting for this one.
  constexpr os::nanoseconds patience = 200 * os::millisecond;
  const bool needs_turn = uses_page_lock() && this_thread().holds == 0;
  if (needs_turn && !process().pages->enter(page_lock::users, os::now() + patience)) {
    text.add(", in a block that another call keeps locked");
    return;
  }
  const address_range block = block_containing(address);
  if (needs_turn) process().pages->leave(page_lock::users);
  if (block.begin == 0) {
    text.add(", outside any live block");
  } else {
    text.add(", offset {} in the block of {} bytes at {:#x}", address - block.begin, block.size, block.begin);
  }
}

// The caller has the application's rights.
[[noreturn, gnu::cold]] inline void report_violation(const call_site& site, const char* what,
                                                     ucontext_t* interrupted) {
  this_thread().dying = true;
  os::say("violation in {}:{}: {}", site.library, site.function, what);
  print_backtrace(interrupted);
  std::abort();
}

// A violation that the gate's own checks found.
[[noreturn, gnu::cold, gnu::noinline]] inline void failed_check_erased(const call_site& site, word address,
                                                                       fmt::string_view format,
                                                                       fmt::format_args args) {
  os::line what;
  what.add_erased(format, args);
  if (in_safe(address)) describe_safe_address(what, address);
  report_violation(site, what.c_str(), nullptr);
}

template <class... Args>
[[noreturn]] void failed_check(fmt::format_string<const Args&...> format, const Args&... args) {
  failed_check_erased(current_site(), 0, format, fmt::make_format_args(args...));
}

[[noreturn, gnu::cold]] inline void points_into_safe(const call_site& site, const char* what, word address) {
  failed_check_erased(site, address, "{} points into SAFE at {:#x}", fmt::make_format_args(what, address));
}

[[gnu::cold]] inline void report_stall(page_lock::party waiting) {
  if (waiting == page_lock::callers) {
    os::say(
        "a wrapped call has waited 2 s for a safe_access scope to end. If that scope waits for the call, "
        "they are deadlocked: use COMPART_BACKEND=pkey, or do not block inside safe_access.");
    return;
  }
  os::text<512> calls;
  for_each_level([&](const level& each) {
    const call_site* site = each.site.load();
    if (site != nullptr && each.depth != 0) {
      calls.add("{}{}:{}", calls.size() != 0 ? ", " : "", site->library, site->function);
    }
  });
  os::say(
      "a thread has waited 2 s for SAFE, which one of these calls keeps locked: {}. If it waits for that "
      "thread, "
      "they are deadlocked: use COMPART_BACKEND=pkey, or do not block inside a wrapped call.",
      calls.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
