#pragma once

#include <set>
#include <unordered_set>

#include "module_file.hpp"

namespace compart::cli {

using function_names = std::set<std::string_view>;

// The functions that a module defines and uses. The names lie in its file.
struct [[gnu::visibility("hidden")]] module_symbols {
  // Throws std::runtime_error with a reason that does not name the file.
  explicit module_symbols(module_pointer module);

  module_pointer file;
  std::unordered_set<std::string_view> exports, imports;
  // Exported or, unless it is stripped, not. Without weak ones, such as instances of templates, and the
  // _init and _fini that any module may have.
  std::unordered_set<std::string_view> own_functions;
  bool has_cpp_interface = false;
};

// A module may replace a few of a library's functions, such as its allocator, and have no copy of it.
bool amounts_to_copy(std::size_t shared_functions, std::size_t functions_of_library);

}  // namespace compart::cli
