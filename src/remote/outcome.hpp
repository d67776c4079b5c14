#pragma once

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

// For a helper that failed while it was being changed. No call fails by it.
void report_outside_call(const char* library, const breach& found);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
