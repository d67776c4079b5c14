#pragma once

#include "comparison.hpp"

// What a caller from one build may take for granted of a callee from the other. Within a file, a compiler
// need not keep to the ABI.

namespace compart::diff {

// Each gives a reason that speaks of the function as "it", or nothing.
std::string change_of_signature(const builds& both, const item& old, const item& next);
std::string why_callers_must_match(const builds& both, const item& old, const item& next);

// The registers that the new function changes, and that an old caller may expect it to keep. The calls in
// `held_back` go on reaching the old function.
register_set registers_to_keep(const builds& both, const comparison& compared, const item& old,
                               const item& next, const std::set<word>& held_back);

}  // namespace compart::diff
