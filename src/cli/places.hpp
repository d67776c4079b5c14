#pragma once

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

}  // namespace compart::cli
