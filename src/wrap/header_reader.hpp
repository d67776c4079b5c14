#pragma once

#include "c_declarations.hpp"
#include "clang_unit.hpp"

namespace compart::wrap {

// The exports say which functions are the library's, so a header that only includes others needs no rule.
c_header read_header(const clang_unit& unit, const std::set<std::string>& exports);

}  // namespace compart::wrap
