#pragma once

#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>
#include <span>

// Changes to code that is running, as a helper is told of them.

#pragma GCC visibility push(hidden)
namespace compart::detail::wire {

// glibc keeps this signal for setuid, so it lets no program block it. Its handler ignores one that was
// queued.
inline constexpr int stop_signal = 33;

struct code_edit {
  static constexpr std::size_t longest = 24;

  word address;
  std::size_t size;
  char before[longest], after[longest];
};

struct edit_order {
  std::span<const code_edit> edits;
  std::span<const address_range> pages;
  std::span<const address_range> unsafe;  // no thread may be about to go on there
};

// Nothing has changed unless the last three are zero.
struct edit_result {
  os::nanoseconds stopped_for = 0;
  word unexpected = 0;  // the address of code that was not as the edit says
  pid_t obstacle = 0;   // a thread
  int error = 0;
};

}  // namespace compart::detail::wire
#pragma GCC visibility pop
