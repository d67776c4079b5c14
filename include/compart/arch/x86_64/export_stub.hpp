#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>
#include <csetjmp>
#include <cstring>

// What gating by name needs of the CPU, apart from its assembly.

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Stands for one exported function. It jumps to the address at the start of a record, which it leaves in r11.
struct export_stub {
  std::uint8_t code[16];

  void lead_to(const void* record) {
    constexpr std::uint8_t pattern[sizeof code] = {0xF3, 0x0F, 0x1E, 0xFA,  // endbr64
                                                   0x4C, 0x8D, 0x1D, 0,    0,
                                                   0,    0,                        // lea record(%rip),%r11
                                                   0x41, 0xFF, 0x23, 0xCC, 0xCC};  // jmp *(%r11)
    const auto distance =
        static_cast<std::int32_t>(reinterpret_cast<word>(record) - reinterpret_cast<word>(code + 11));
    std::memcpy(code, pattern, sizeof code);
    std::memcpy(code + 7, &distance, sizeof distance);
  }
};

// What a caller expects to find again after its call.
struct caller_registers {
  word return_address, rbx, rbp, r12, r13, r14, r15;
};

// Without AVX there are no registers that FXSAVE would miss.
inline bool needs_xsave() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx");
}

// glibc stores it rotated, and mixed with the thread's pointer guard.
inline word stack_pointer_in(const __jmp_buf_tag& buffer) {
  const auto stored = static_cast<word>(buffer.__jmpbuf[6]);
  return (stored >> 17 | stored << 47) ^ reinterpret_cast<const word*>(thread_pointer())[6];
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
