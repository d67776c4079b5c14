#pragma once

#include <string>
#include <vector>

namespace compart::cli {

struct run_options {
  std::vector<std::string> command, preloads, gates;
  std::string safe, statistics_file, policy_file;
  bool control = false, log_only = false;
};

// Sets the variables, and returns the path of the program. Throws std::runtime_error.
std::string prepare_to_run(const run_options& options);

// Becomes the program. Throws std::runtime_error if it cannot be protected or started.
[[noreturn]] void run(const run_options& options);

}  // namespace compart::cli
