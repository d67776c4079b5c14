#pragma once

#include <compart/arch/x86_64/registers.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>
#include <vector>

// What unwind data says of this process. Each CPU has its own file for this.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct unwound_function {
  address_range code;        // empty if there is no unwind data
  word exception_table = 0;  // may be zero
  way_to_caller way_back{};  // from the address that was asked for
};

unwound_function function_around(word address);

// An address in each of their frames. It stops them for a moment, and raises `longest_stop` to that. Throws
// std::runtime_error.
std::vector<word> places_of_other_threads(os::nanoseconds& longest_stop);

}  // namespace compart::detail
#pragma GCC visibility pop
