#pragma once

#include <compart/settings.hpp>
#include <optional>

#include "module_file.hpp"

// What a module that was built with compart declares, read from the constants that the macros leave in its
// file. A module of another layout, or with no sections, declares nothing. The texts lie in the file.

namespace compart::cli {

struct declared_function {
  std::string_view name;
  bool is_overridden;  // the linker chose another definition than the gate
};

struct declared_library {
  std::string_view name, soname;
  std::vector<declared_function> functions = {};  // one for each COMPART_WRAP
};

// One for each COMPART_LIBRARY. Throws std::runtime_error if the file is damaged.
std::vector<declared_library> libraries_declared_in(const module_file& module);

// Its COMPART_SETTINGS. Throws std::runtime_error if the file is damaged.
std::optional<settings> settings_declared_in(const module_file& module);

bool includes_compart(const module_file& module);

}  // namespace compart::cli
