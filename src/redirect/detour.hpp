#pragma once

#include <compart/os/memory.hpp>
#include <vector>

// The machine code that redirects a function's entry. Each CPU has its own file for this.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct detour {
  address_range displaced;      // the whole instructions that `jump` overwrites
  std::vector<std::byte> jump;  // as long as those
  std::vector<std::byte>
      trampoline;  // a jump through the slot, then the displaced instructions and a jump back
  word original;   // where in the trampoline those start
};

// How far from the function the trampoline may lie.
extern const std::size_t detour_reach;

// Throws std::runtime_error, with a reason that speaks of the function as "it".
detour plan_detour(address_range function, word trampoline, word slot);

}  // namespace compart::detail
#pragma GCC visibility pop
