#pragma once

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Rounding, precision, traps and the treatment of tiny numbers, in both floating-point units.
class float_mode {
 public:
  float_mode() { asm volatile("stmxcsr %0\nfnstcw %1" : "=m"(vector_), "=m"(x87_)); }

  // It also empties the x87 stack, as a function that returns would have.
  void restore() const {
    const float_mode present;
    if (present.x87_ != x87_) asm volatile("fninit\nfldcw %0" : : "m"(x87_) : "memory");
    if (present.vector_ != vector_) asm volatile("ldmxcsr %0" : : "m"(vector_) : "memory");
    asm volatile("emms");
  }

  // What changes results, apart from traps. Zero is the default.
  [[nodiscard]] std::uint8_t rounding() const {
    return static_cast<std::uint8_t>((vector_ >> 13 & 7) | (vector_ >> 6 & 1) << 3 |
                                     ((x87_ >> 8 & 15U) ^ 3) << 4);
  }

  void set_rounding(std::uint8_t wanted) {
    if (wanted == rounding()) return;
    vector_ = (vector_ & ~0xE040U) | (wanted & 7U) << 13 | (wanted >> 3 & 1U) << 6;
    x87_ = static_cast<std::uint16_t>((x87_ & ~0xF00U) | ((wanted >> 4U & 15U) ^ 3) << 8);
    restore();
  }

 private:
  std::uint32_t vector_ = 0;
  std::uint16_t x87_ = 0;
};

}  // namespace compart::detail::arch
#pragma GCC visibility pop
