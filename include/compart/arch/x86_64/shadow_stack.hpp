#pragma once

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Zero unless the thread has a shadow stack (CET). The instruction does nothing then, on any CPU.
[[gnu::cold, gnu::noinline]] inline std::uint64_t shadow_stack_pointer() {
  std::uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));
  return pointer;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
