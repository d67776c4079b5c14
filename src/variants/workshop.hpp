#pragma once

#include <filesystem>
#include <functional>

#include "variants.hpp"

namespace compart::cli {

using words = std::vector<std::string>;

// Builds a library in a scratch folder, and times the workload on it. Each build has a name, and is a folder
// of one variant. All of this throws std::runtime_error.
class workshop {
 public:
  explicit workshop(const variants_options& wanted);
  workshop(const workshop&) = delete;
  workshop& operator=(const workshop&) = delete;
  ~workshop();

  [[nodiscard]] const std::string& clang() const { return clang_; }
  // Of each source.
  [[nodiscard]] words bitcode(const words& flags) const;

  // `runtime` is a sanitizer's name, or empty.
  void build(const std::string& name, const std::string& runtime, const words& flags) const;
  void build_from(const std::string& name, const std::string& runtime, const words& modules) const;

  // The least CPU time that each spent in the library's calls, in seconds.
  [[nodiscard]] std::vector<double> time(const words& names) const;
  // Of a build whose checks count themselves.
  [[nodiscard]] std::vector<double> count_checks(const std::string& name, std::size_t count) const;

  // Writes the output folder, in which the first leads.
  void deliver(const words& names) const;

  const variants_options& options;

 private:
  [[nodiscard]] std::string compile(words arguments) const;
  void link(const std::string& name, const std::string& runtime, words inputs) const;
  [[nodiscard]] std::string profile(const std::string& name) const;
  [[nodiscard]] std::filesystem::path new_file(const std::string& suffix) const;

  std::string clang_;
  std::filesystem::path scratch_;
};

// On every core, saying how far it is.
void run_jobs(const std::string& what, const std::vector<std::function<void()>>& jobs);

}  // namespace compart::cli
