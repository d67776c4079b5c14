#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <cstdint>
#include <string_view>

namespace compart {

enum class violation_kind : std::uint8_t {
  safe_access,
  crash,
  stack_overflow,
  abort,
  bad_result,
  system_call,
  time_limit,
  sanitizer,
  disagreement
};

/// What compart does next: the process ends, the call fails, or the access goes through.
enum class violation_action : std::uint8_t { abort, fail, log };

/// Valid until the hook returns. It never holds SAFE's contents.
struct violation {
  std::string_view library;
  std::string_view function;
  std::string_view description;  ///< as in the report's first line
  violation_kind kind;
  violation_action action;
  const void* address;  ///< null if there is none
};

}  // namespace compart
#endif
