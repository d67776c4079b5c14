#pragma once

#include <compart/fault/advice.hpp>
#include <compart/fault/hook.hpp>
#include <compart/heap/allocator.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/os/message.hpp>
#include <compart/runtime/family.hpp>
#include <compart/runtime/levels.hpp>

// What is written about a violation, and how often.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A violation as it was found.
struct incident {
  call_site site{};
  violation_kind kind{};
  word address = 0;
  os::text<320> what;
  address_range block{};  // of SAFE, if the address lies in one
};

// Hostile input can cause violations as fast as it arrives, so after a burst there is one report a second.
class report_limiter {
 public:
  bool admits() {
    constexpr os::nanoseconds interval = os::second, burst = 10;
    const os::nanoseconds now = os::now();
    os::nanoseconds due = due_;
    while (due - now <= (burst - 1) * interval) {
      if (due_.compare_exchange_weak(due, std::max(due, now) + interval)) return true;
    }
    ++left_out_;
    return false;
  }

  std::uint64_t take_left_out() { return left_out_.exchange(0); }

 private:
  std::atomic<os::nanoseconds> due_;
  std::atomic<std::uint64_t> left_out_;
};

// The guard page after a copy that the application has of a library's memory.
struct guard_label {
  std::atomic<word> page;
  const char* function;
  os::text<96> parameter;
};

struct violation_log {
  report_limiter limiter;
  violation_hook hook;
  // A hash set of those that `log` mode has reported. Constructing atomics would fault its pages in.
  word places[4096];
  std::atomic<std::size_t> guard_count;
  guard_label* guards;  // the first copy maps them
  // Null except under compart check. They return unless they have found a mistake.
  void (*on_named_call)(const call_site& site);
  void (*on_application_fault)(word address);
  std::atomic<std::uint64_t> failed_calls[most_libraries + 1];
  // These three are for a control server.
  std::atomic<family_totals*> family;
  std::atomic<void (*)()> on_next_failure;
  os::text<512> last_words;
};

// Says where in SAFE an address lies, and never what is there.
[[gnu::cold]] inline void describe_block(incident& found) {
  if (!in_safe(found.address)) return;
  // Other calls may keep the heap's metadata locked, and they may be waiting for this one.
  constexpr os::nanoseconds patience = 200 * os::millisecond;
  const handlers_postponed whole;
  open_pages_between();
  const bool needs_turn = uses_page_lock() && this_thread().holds == 0;
  if (needs_turn && !process().pages->enter(page_lock::users, os::now() + patience)) {
    return found.what.add(", in a block that another call keeps locked");
  }
  const address_range block = found.block = block_containing(found.address);
  if (needs_turn) process().pages->leave(page_lock::users);
  if (block.begin == 0) {
    found.what.add(", outside any live block");
  } else {
    found.what.add(", offset {} in the block of {} bytes at {:#x}", found.address - block.begin, block.size,
                   block.begin);
  }
}

// Does as much of the work as it can before a fault, and returns whether that was all. The work must own
// nothing.
template <class Work>
bool until_fault(Work work) {
  void* point = nullptr;
  this_thread().fault_escape = &point;
  const bool is_done = arch::compart_attempt(
      &point, [](void* pointer) { (*static_cast<Work*>(pointer))(); }, &work);
  this_thread().fault_escape = nullptr;
  return is_done;
}

[[gnu::cold]] inline void finish_report(ucontext_t* interrupted) {
  // The library may have left anything on its stack.
  until_fault([&] { print_backtrace(interrupted); });
  if (const std::uint64_t count = process().violations->limiter.take_left_out(); count != 0) {
    os::say("{} earlier violations came too fast to be reported.", count);
  }
}

// What is said while it lives is part of the report.
struct violation_report : os::log_event {
  [[gnu::cold]] violation_report(const call_site& site, const char* description) : log_event{"violation"} {
    add_field("library", site.library);
    add_field("function", site.function);
    os::say("violation in {}:{}: {}", site.library, site.function, description);
  }
};

[[gnu::cold]] inline void print_report(const incident& found, ucontext_t* interrupted) {
  const violation_report report{found.site, found.what.c_str()};
  const level* culprit = this_thread().innermost;
  if (found.kind == violation_kind::safe_access && interrupted != nullptr && culprit != nullptr &&
      culprit->is_by_name())
    until_fault([&] { advise_on_named_call(*culprit, found.block, interrupted); });
  finish_report(interrupted);
}

[[gnu::cold]] inline void tell_hook(const incident& found, violation_action action) {
  process().violations->hook.tell({found.site.library, found.site.function, found.what.c_str(), found.kind,
                                   action, bytes_at(found.address)});
}

}  // namespace compart::detail
#pragma GCC visibility pop
