#pragma once

#include "checked_findings.hpp"

// For compart check: the library's copies of synced memory, for which a call has no loans.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// `lent` is the parameter or the field that was being lent when the copy was taken.
wire::page_rights rights_without_loan(const field& lent, std::size_t size, placement where);

// Each is empty unless a field of a synced struct explains what the library did.
std::optional<finding> return_of_unkept_field(const checked_copies& copies, word user_data);
std::optional<finding> use_of_withheld_field(const checked_copies& copies, std::span<const word> arguments,
                                             word address);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
