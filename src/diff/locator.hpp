#pragma once

#include "comparison.hpp"

namespace compart::diff {

// What a reference of the new build is for. Throws std::runtime_error if that cannot be told, and matters.
reading locate(const builds& both, const comparison& compared, const item& user, const reference& made);

}  // namespace compart::diff
