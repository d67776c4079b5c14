#pragma once

#include "module_file.hpp"

namespace compart::cli {

// Where glibc's loader looks for the libraries that one module asks for. The loader itself is not asked: it
// would run a program's audit modules, and may crash on a damaged file.
class library_search {
 public:
  // `module` may be null. `parent` is the search of the module that brought it in.
  explicit library_search(const module_file* module, const library_search* parent = nullptr);

  // The first sound file for this CPU or, failing that, the first of that name. Empty if there is none.
  [[nodiscard]] std::string path_of(const std::string& name) const;

  // The names that it would find and that start so.
  [[nodiscard]] std::vector<std::string> names_from(const std::string& prefix) const;

 private:
  std::string origin_;
  std::vector<std::string> inherited_, before_cache_;
};

}  // namespace compart::cli
