#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <compart/live/repair_set.hpp>

namespace compart {

/// Gives a library's new handles, and its calls that have none, to "sealed" or "process", or back to the back
/// end that it started with. Open handles finish where they are. Throws std::runtime_error.
inline void switch_backend(const std::string& library, std::string_view backend) {
  try {
    detail::repair_set::of_process().switch_backend(library, backend);
  } catch (const std::runtime_error& error) {
    detail::refuse("compart: cannot change the back end: {}.", error.what());
  }
}

}  // namespace compart

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <string_view>

#include <compart/pass_through/refusal.hpp>

namespace compart {

inline void switch_backend(const std::string& /*library*/, std::string_view /*backend*/) {
  detail::refuse_in_pass_through("switch_backend");
}

}  // namespace compart
#endif
