#pragma once

#include "helper/helper.hpp"

// The sealed back end. A library runs in this process under a protection key of its own, with every other key
// denied. It has its own loader and C library, and this plug-in stands in for their kernel.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// Returns why libraries cannot be sealed here, or nothing.
std::string prepare_process();

// It is still to be greeted. Throws std::runtime_error.
std::shared_ptr<helper> start_copy(const char* library, const helper_policy& policy);

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
