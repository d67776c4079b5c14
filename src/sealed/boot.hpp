#pragma once

#include "address_space.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// Does what exec would: maps the system's dynamic loader, and fills in a stack that has it start
// compart-sealed. Returns the stack pointer for compart_sealed_resume. Throws std::runtime_error.
word prepare_boot(address_space& memory, address_range stack);

// While the program still has its first root and folder.
void find_boot_files();

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
