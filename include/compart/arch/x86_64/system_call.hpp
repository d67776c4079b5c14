#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// With no call through the program's table of imports, which lazy binding leaves writable. An error is its
// number, negated.
inline long system_call(long number, word first, word second, word third) {
  asm volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
  return number;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
