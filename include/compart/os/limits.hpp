#pragma once

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cstddef>

#pragma GCC visibility push(hidden)
namespace compart::detail {

namespace os {

inline rlimit limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit;
}

// With its swap.
[[gnu::cold]] inline std::size_t memory_of_machine() {
  struct sysinfo machine {};
  // Some programs have a function of that name.
  syscall(SYS_sysinfo, &machine);
  return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

}  // namespace os

}  // namespace compart::detail
#pragma GCC visibility pop
