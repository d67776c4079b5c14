#pragma once

#include <functional>
#include <string>
#include <vector>

#include "llvm.hpp"

namespace compart::cli {

struct sanitizer {
  std::string name, title;  // "address", "ASan"
  std::string report;       // how the functions that report a finding start
  bool has_slow_paths;      // the branch to a report is reached only if a first test fails
};

// A sanitizer's checks in the bitcode of a library. Leaving a function out of ASan would also drop the red
// zones round its locals, and a checked callee would miss an overflow of those. So only branches to reports
// are cut. Only the thread that made it may use it.
class check_list {
 public:
  using bitcode = std::vector<std::string>;  // of each source

  // Throws std::runtime_error.
  check_list(const std::string& clang, bitcode sources, sanitizer made_by);

  [[nodiscard]] std::size_t size() const { return functions_.size(); }
  // A number for the function that the check is in.
  [[nodiscard]] std::size_t function_of(std::size_t index) const { return functions_[index]; }

  [[nodiscard]] bitcode keeping(const std::function<bool(std::size_t)>& is_kept) const;
  // Each check only counts itself in the helper's profile.
  [[nodiscard]] bitcode counting() const;

 private:
  llvm api_;
  bitcode sources_;
  sanitizer made_by_;
  std::vector<std::size_t> functions_;
};

}  // namespace compart::cli
