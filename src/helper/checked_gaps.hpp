#pragma once

#include "checked_findings.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// For compart check, once the loans are settled. The marshaller cannot tell a short gap in an output from
// what the library wrote, so the program gets the marker there. Many such gaps together are no chance.
std::optional<finding> find_overwritten_gaps(const ledger& call);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
