#pragma once

#include <deque>
#include <functional>
#include <set>

#include "library_search.hpp"

namespace compart::cli {

// A program and the libraries that it starts with, in the loader's order. They are read only as far as a
// question needs, since compart run waits for the answer.
class [[gnu::visibility("hidden")]] linked_modules {
 public:
  struct missing_library {
    std::string name, needed_by;
    std::string path;  // of a file by that name that cannot be loaded, or empty
  };

  explicit linked_modules(const std::string& program);

  // Null if it is no ELF file that can be read.
  [[nodiscard]] const module_pointer& program() const { return program_; }
  // As for a dlopen by the program.
  [[nodiscard]] const library_search& search() const { return searches_.front(); }

  // Null if there is none.
  module_pointer find(const std::function<bool(const module_file&)>& is_wanted);
  const std::vector<module_pointer>& all();
  const std::vector<missing_library>& missing();

  // As if the program had loaded it.
  void add(const module_pointer& library) { add(library, search()); }

 private:
  struct request {
    std::string name, needed_by;
    const library_search* search;
  };

  void add(const module_pointer& library, const library_search& parent);
  void request_libraries_of(const module_file& module);
  bool read_next();

  module_pointer program_;
  std::vector<module_pointer> modules_;
  std::vector<missing_library> missing_;
  std::deque<library_search> searches_;
  std::deque<request> requests_;
  std::set<std::string> names_;
};

}  // namespace compart::cli
