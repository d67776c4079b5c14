#pragma once

#include <string>
#include <vector>

namespace compart::cli {

// The layout whose preload library can share a process with all of these. Throws std::runtime_error if they
// differ, or if its helpers are gone.
unsigned layout_for(const std::string& program, const std::vector<std::string>& preloads);

// The same where all of its modules are known, so that the loader is not asked.
unsigned layout_for_modules(const std::string& program, const std::vector<std::string>& modules);

}  // namespace compart::cli
