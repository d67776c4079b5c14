#pragma once

#include <compart/runtime/options.hpp>
#include <string>

// The back ends of a library that is gated by name. A setting with an unknown value ends the command, with
// the message that would have ended the program.

namespace compart::cli {

// Those of its list that need no description.
detail::backend_list backends_by_name(std::string_view name, const settings& code);

// For when there are none.
std::string why_no_backend(const std::string& soname, std::string_view name);

}  // namespace compart::cli
