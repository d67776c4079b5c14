#pragma once

#include "program.hpp"

#include <compart/gate/attempt.hpp>

// Which helper takes a call. A handle belongs to the one that made it, but a dictionary can be made again.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// For a dictionary whose helper has ended. Any other handle stays as it is.
void revive(const library& owner, handle_record& lost);

// Null if the call goes to the program's present helper. It puts twins in the place of dictionaries that
// belong to another.
std::shared_ptr<helper> home_of_call(ledger& ledger, const library_call& call);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
