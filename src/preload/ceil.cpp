// fmt calls ceil on the exponent of a number. gcc inlines that, and with clang it would load libm into every
// process.

#include <cmath>
#include <cstdint>

// The program keeps libm's. gcc allows no attribute to say so of a function that it has built in.
asm(".hidden ceil");

extern "C" double ceil(double value) noexcept {
  constexpr double first_without_fraction = 0x1p52;
  if (!(std::fabs(value) < first_without_fraction)) return value;
  const auto whole = static_cast<double>(static_cast<std::int64_t>(value));
  return std::copysign(whole < value ? whole + 1 : whole, value);
}
