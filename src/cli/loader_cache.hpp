#pragma once

#include <string>
#include <vector>

namespace compart::cli {

// The paths that ldconfig has recorded for this name, for any CPU.
std::vector<std::string> cached_paths(std::string_view name);

// The names that it has recorded and that start so.
std::vector<std::string> cached_names(std::string_view prefix);

}  // namespace compart::cli
