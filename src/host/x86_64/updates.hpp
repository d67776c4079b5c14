#pragma once

#include <cstdint>

namespace compart::detail::host {

// Whether an instruction that faulted on a write does arithmetic on what the memory held, as `*sum += n`
// does. `and` and `or` do not count, since compilers also set bit-fields with them.
inline bool updates_in_place(const std::uint8_t* code) {
  constexpr std::uint8_t lock = 0xF0, operand_size = 0x66, rex = 0x40, two_bytes = 0x0F, xadd = 0xC0;
  while (*code == lock || *code == operand_size || (*code & 0xF0) == rex) ++code;
  const auto is_arithmetic = [](unsigned operation) {
    constexpr unsigned bitwise_or = 1, bitwise_and = 4;
    return operation != bitwise_or && operation != bitwise_and;
  };
  if (*code == two_bytes) return (code[1] & ~1) == xadd;
  // With a register, the operation is in the opcode. With a constant, it is in the next byte.
  if (*code < 0x38) return (*code & 6) == 0 && is_arithmetic(*code >> 3U);
  if (*code >= 0x80 && *code <= 0x83) return is_arithmetic(code[1] >> 3U & 7U);
  // not and neg, then inc and dec.
  return (*code & ~1) == 0xF6 || (*code & ~1) == 0xFE;
}

}  // namespace compart::detail::host
