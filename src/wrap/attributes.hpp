#pragma once

#include "c_declarations.hpp"
#include "inclusion.hpp"

namespace compart::wrap {

// Gives the functions the attributes that gcc would see.
void read_attributes(const inclusion& headers, std::vector<c_function>& functions);

}  // namespace compart::wrap
