#pragma once

#include <compart/os/memory.hpp>
#include <string>

// The machine code that redirects a function's entry. Each CPU has its own file for this.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct detour {
  address_range displaced;  // the whole instructions that `jump` overwrites
  std::string jump;         // as long as those
  std::string trampoline;   // a jump through the slot, then the displaced instructions and a jump back
  word original;            // where in the trampoline those start
};

// Throws std::runtime_error, with a reason that speaks of the function as "it".
detour plan_detour(word entry, std::string_view bytes, word trampoline, word slot);

}  // namespace compart::detail
#pragma GCC visibility pop
