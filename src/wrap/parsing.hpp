#pragma once

#include "clang_unit.hpp"
#include "inclusion.hpp"

namespace compart::wrap {

// Parses the headers as C++, which is how a draft sees them, and adds to `headers` what they need for that.
// Throws std::runtime_error with clang's errors and the likely cure.
clang_unit parse_headers(inclusion& headers);

// Whether they are C++ and nothing else.
bool is_only_cpp(const inclusion& headers);

}  // namespace compart::wrap
