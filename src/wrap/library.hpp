#pragma once

#include <set>
#include <string>

namespace compart::wrap {

struct library_file {
  std::string path, soname;
  std::string name;  // as --gate would call it
  std::set<std::string> exports;
};

// Takes what --gate takes, and refuses what that refuses, with std::runtime_error. The library is not loaded.
library_file find_library(const std::string& soname);

}  // namespace compart::wrap
