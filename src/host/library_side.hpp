#pragma once

#include <link.h>

#include <span>

#include "wire/wire.hpp"

// What runs beside an isolated library, in compart-host and in compart-sealed alike.

#pragma GCC visibility push(hidden)
namespace compart::detail::host {

using arch::word;

// The services that need only the C library.
word serve_library(wire::service asked, word a, word b);
void rebind_imports(const link_map& library);
// From the frame that a signal interrupted on, one in each line. The text starts empty.
void write_backtrace(std::span<char> text);

// Each of the two programs has its own of these.
[[noreturn]] void give_up(const char* reason, int error = 0);
bool is_lent(const void* block);

}  // namespace compart::detail::host
#pragma GCC visibility pop
