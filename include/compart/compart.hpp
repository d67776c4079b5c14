#pragma once

#include <string_view>

#include <compart/monitor.hpp>
#include <compart/safe.hpp>
#include <compart/safe_stack.hpp>
#include <compart/safe_string.hpp>
#include <compart/settings.hpp>
#include <compart/shared.hpp>

namespace compart {

/// The process's default: "pkey", "mprotect", "process" or "none".
[[nodiscard]] inline std::string_view backend_name() {
  detail::start();
  return detail::name_of(detail::process().defaults.kind);
}

}  // namespace compart
