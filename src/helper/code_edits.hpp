#pragma once

#include "loading.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Brings the library's code in that helper in line with the list. Returns for how long threads were stopped.
// Throws std::runtime_error, or a breach.
os::nanoseconds edit_library(loading& talk, word library, const patch_list& wanted, bool has_had_calls);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
