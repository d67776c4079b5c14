#pragma once

#include <Zydis/Zydis.h>

#include "../item.hpp"

// The bits of a register_set: the general registers in the CPU's order, the vectors, and the masks.

namespace compart::diff::registers {

inline constexpr unsigned first_vector = 16, first_mask = 48;

constexpr register_set general(unsigned number) { return register_set{1} << number; }
constexpr register_set vector(unsigned number) { return register_set{1} << (first_vector + number); }

inline constexpr register_set rax = general(0), rcx = general(1), rdx = general(2), rsp = general(4),
                              rbp = general(5), rsi = general(6), rdi = general(7);
inline constexpr register_set vectors = register_set{0xFFFF'FFFF} << first_vector,
                              masks = register_set{0xFF} << first_mask;
inline constexpr register_set integer_arguments = rdi | rsi | rdx | rcx | general(8) | general(9),
                              arguments = integer_arguments | register_set{0xFF} << first_vector,
                              results = rax | rdx | vector(0) | vector(1);

// These three are not registers. gcc leaves the stack unaligned for a function that it knows not to mind.
inline constexpr register_set aligned_stack = register_set{1} << 56, wide_vectors = register_set{1} << 57,
                              widest_vectors = register_set{1} << 58;

// What the ABI lets a call change.
inline constexpr register_set scratch = rax | integer_arguments | general(10) | general(11) | vectors | masks;

// Empty for any other, such as the flags.
inline register_set of(ZydisRegister name) {
  const auto number = [&] {
    return static_cast<unsigned>(
        ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name)));
  };
  switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64: return general(number());
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM: return vector(number());
    case ZYDIS_REGCLASS_MASK: return register_set{1} << (first_mask + name - ZYDIS_REGISTER_K0);
    default: return 0;
  }
}

}  // namespace compart::diff::registers
