#pragma once

#include <compart/backend/backend.hpp>

#include "helper/helper.hpp"

// The sealed back end. A library runs in this process under a protection key of its own, with every other key
// denied. It has its own loader and C library, and this plug-in stands in for their kernel.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

// Returns why libraries cannot be sealed here, or nothing.
std::string prepare_process();

// It is still to be greeted. Throws std::runtime_error.
std::shared_ptr<helper> start_copy(const char* library, const helper_policy& policy);

// The short cut, for a function that takes and returns only integers.
crossed cross_with_numbers(word a0, word a1, word a2, word a3, word a4, const binding* bound);

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
