#pragma once

#include <string_view>

#include <compart/safe.hpp>
#include <compart/safe_string.hpp>
#include <compart/settings.hpp>

namespace compart {

/// "pkey", "mprotect" or "none".
[[nodiscard]] inline std::string_view backend_name() {
  detail::start();
  return detail::name_of(detail::process().kind);
}

}  // namespace compart
