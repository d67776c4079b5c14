#pragma once

#include <compart/marshal/ledger.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// For compart check: these find the application's pointers that a library gets as they are.

// `lent` has what the library gets for each argument.
void remember_raw_arguments(const ledger& call, const word* lent);
// In structs and as user data. `giver` is the function, or the callback that has just answered.
void remember_raw_contents(const ledger& call, const signature& giver);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
