#pragma once

#include <vector>

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

struct helper_policy {
  std::vector<sock_filter> filter;
  wire::file_rights files;
};

// What a helper may ask of the kernel, with the named calls added. Any other traps, and comes to the
// application. Throws std::runtime_error.
const helper_policy& policy_with(const std::string& more_calls, bool is_variant = false);

std::string name_of_system_call(word number);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
