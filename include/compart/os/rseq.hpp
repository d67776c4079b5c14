#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <compart/os/memory.hpp>

// glibc has these from 2.35 on, and registers nothing before.
extern "C" {
[[gnu::weak]] extern const std::ptrdiff_t __rseq_offset;  // NOLINT(bugprone-reserved-identifier)
[[gnu::weak]] extern const unsigned __rseq_size;          // NOLINT(bugprone-reserved-identifier)
}

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// The kernel writes to a thread's rseq area whenever it is preempted, with the thread's own rights, and kills
// the process if it cannot. glibc does without one. False if some other code has registered its own.
[[gnu::cold]] inline bool leave_restartable_sequences() {
  constexpr unsigned least_size = 32, unregister = 1;
  const errno_keeper keeper;
  if (&__rseq_size != nullptr && __rseq_size != 0) {
    syscall(SYS_rseq, arch::thread_pointer() + __rseq_offset, std::max(__rseq_size, least_size), unregister,
            arch::rseq_signature);
  }
  alignas(least_size) std::byte probe[least_size] = {};
  return syscall(SYS_rseq, probe, least_size, 0, 0) == 0
             ? syscall(SYS_rseq, probe, least_size, unregister, 0) == 0
             : errno != EINVAL;
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
