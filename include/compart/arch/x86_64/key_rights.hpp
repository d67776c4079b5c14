#pragma once

#include <cpuid.h>

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// The PKRU register: two bits for each protection key.
using key_rights = std::uint32_t;

constexpr key_rights access_disabled(int key) { return 1U << (2 * key); }
constexpr key_rights write_disabled(int key) { return 2U << (2 * key); }

// Without this, reading or writing the register is SIGILL.
inline bool has_protection_keys() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_OSPKE) != 0;
}

inline key_rights read_key_rights() {
  key_rights rights = 0;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  return rights;
}

inline void write_key_rights(key_rights rights) {
  asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

// SIGILL, with no access to memory before it.
[[noreturn]] inline void trap_with_rights(key_rights rights) {
  asm volatile("wrpkru\nud2" : : "a"(rights), "c"(0), "d"(0) : "memory");
  __builtin_unreachable();
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
