#pragma once

#include <compart/platform/check.hpp>
#include <compart/safe.hpp>
#include <compart/settings.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <string_view>

#include <compart/monitor.hpp>
#include <compart/safe_stack.hpp>
#include <compart/safe_string.hpp>
#include <compart/shared.hpp>

namespace compart {

/// The process's default: "pkey", "mprotect", "sealed", "process" or "none".
[[nodiscard]] inline std::string_view backend_name() { return compart_backend_name(); }

}  // namespace compart
#endif
