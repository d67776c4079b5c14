#pragma once

#include <seccomp.h>

#include <vector>

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

struct helper_policy {
  // As seccomp has them: allowed, or an error number.
  struct rule {
    int system_call;
    std::uint32_t action;
    std::vector<scmp_arg_cmp> conditions;
  };

  // For the kernel. Throws std::runtime_error.
  [[nodiscard]] std::vector<sock_filter> compiled() const;
  // What the kernel would do with that.
  [[nodiscard]] std::uint32_t action_for(word system_call, const word* arguments) const;

  std::vector<rule> rules;
  wire::file_rights files;
  mutable std::vector<sock_filter> filter{};  // empty until a process needs it
};

// What a helper may ask of the kernel, with the named calls added. Any other traps, and comes to the
// application. Throws std::runtime_error.
const helper_policy& policy_with(std::string_view more_calls, bool is_variant = false);

std::string name_of_system_call(word number);

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
