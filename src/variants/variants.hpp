#pragma once

#include <string>
#include <vector>

namespace compart::cli {

struct variants_options {
  std::vector<std::string> sources, flags;
  std::string library, workload, output, kept, clang, method = "checks";
  std::size_t count = 2, runs = 3;
};

// Throws std::runtime_error, and then has written no folder.
void build_variants(const variants_options& options);

}  // namespace compart::cli
