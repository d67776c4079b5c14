#pragma once

#include "c_declarations.hpp"

namespace compart::wrap {

// Gives the function its comment, and each parameter what Doxygen's `param` says of it.
void add_comments(c_function& function, std::string_view raw);

}  // namespace compart::wrap
