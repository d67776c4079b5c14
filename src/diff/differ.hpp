#pragma once

#include <string>
#include <vector>

namespace compart::diff {

struct request {
  std::string old_build, new_build, debug_folder;
  std::vector<std::string> only;
};

struct patch {
  std::string bytes, listing;
  std::vector<std::string> warnings;
};

// Throws std::runtime_error.
patch make_patch(const request& asked);

}  // namespace compart::diff
