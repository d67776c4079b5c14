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

 private:
  std::uint32_t vector_ = 0;
  std::uint16_t x87_ = 0;
};

}  // namespace compart::detail::arch
#pragma GCC visibility pop
