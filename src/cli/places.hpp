#pragma once

#include <compart/runtime/helpers.hpp>
#include <cstdlib>
#include <filesystem>

namespace compart::cli {

// The programs and plug-ins that came with this command, unless a variable names others.
inline std::filesystem::path helper_folder() {
  const char* set = std::getenv("COMPART_HELPER_DIR");
  if (set != nullptr && *set != '\0') return std::filesystem::absolute(set);
  return (std::filesystem::read_symlink("/proc/self/exe").parent_path() / COMPART_HELPER_DIR)
      .lexically_normal();
}

inline std::filesystem::path helper_file(const char* name, unsigned layout = detail::own_layout) {
  return detail::helper_in(helper_folder().c_str(), layout, name).c_str();
}

// compart-wiping.so of layout 1 has no note, so it is found by its neighbour.
inline std::filesystem::path preload_folder(unsigned layout) {
  return helper_file("compart-preload.so", layout).parent_path();
}

}  // namespace compart::cli
