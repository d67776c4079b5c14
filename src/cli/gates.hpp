#pragma once

#include "linked_modules.hpp"

// What --gate takes and what it refuses. Each function that checks throws std::runtime_error.

namespace compart::cli {

// `value` is a soname, a path, or a name as the linker takes it.
module_pointer library_to_gate(const std::string& value, linked_modules& modules, bool has_safe_openssl);

// Empty if nothing is in the way. `program` may be null.
std::string why_not_gated(const module_file& library, const module_file* program, bool has_safe_openssl);

void check_layout_can_gate(unsigned layout);

// A few of its names, with plus signs between them.
std::string sample_of_functions(const module_file& library);

}  // namespace compart::cli
