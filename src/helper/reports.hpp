#pragma once

#include <compart/runtime/levels.hpp>

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Ends the process unless the library fails its calls and this one can go on.
void report(level& frame, const call_site& site, bool fails_calls, const breach& found, bool can_go_on);

// For a helper that failed while it was being changed.
void report_outside_call(const char* library, const breach& found);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
