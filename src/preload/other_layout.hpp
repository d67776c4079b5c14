#pragma once

#include <compart/runtime/helpers.hpp>

// Programs that were built with another release. Nothing here allocates, so it can run after vfork.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr char rebuild_or_keep[] = "Rebuild it with this release, or keep that release's helpers";

// Empty if `folder` has no preload library of that layout.
inline path_text preload_library_in(const char* folder, unsigned layout) {
  const path_text path = helper_in(folder, layout, "compart-preload.so");
  return layout_of(path.c_str()) == layout ? path : path_text{};
}

inline os::line helpers_are_gone(const char* file, unsigned layout, const char* folder) {
  os::line message;
  message.add("{:?} was built with another release of compart, and {:?} has no helpers for its layout {}. {}",
              file, folder, layout, rebuild_or_keep);
  return message;
}

}  // namespace compart::detail
#pragma GCC visibility pop
