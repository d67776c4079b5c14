#pragma once

#include <string>
#include <vector>

namespace compart::wrap {

struct request {
  std::vector<std::string> headers, flags;
  std::string library, name, output;
  bool may_overwrite = false;
};

// Returns the summary. Throws std::runtime_error, and has then written nothing.
std::string write_draft(const request& asked);

}  // namespace compart::wrap
