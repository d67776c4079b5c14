#pragma once

#include <compart/runtime/options.hpp>
#include <string>
#include <vector>

// What compart doctor PROGRAM has found.

namespace compart::cli {

struct [[gnu::visibility("hidden")]] findings {
  struct gated_library {
    std::string soname, name = {};
    detail::backend_kind backend = {};
    bool is_described = false, is_loaded_at_start = false, has_cpp_interface = false;
    std::size_t exported = 0, imported = 0;
    std::vector<std::string> undescribed_imports = {};
  };

  struct unprotected_copy {
    std::string library, path;
    std::string exported_function;  // one of them, or empty if the copy is hidden
    std::size_t exported = 0;
  };

  struct other_parser {
    std::string soname, reads;
  };

  struct refusal {
    std::string reason;
    std::vector<detail::backend_kind> backends = {};  // empty for all
    bool is_in_force = true;                          // with the settings of this environment
  };

  std::string program, interpreter;
  std::vector<gated_library> gated;
  std::vector<unprotected_copy> copies;
  std::vector<other_parser> parsers;
  std::vector<refusal> refused_starts, refused_calls;
  std::vector<std::string> other_libraries, users_of_dlopen, users_of_dlmopen;

  [[nodiscard]] bool would_start() const {
    return std::ranges::none_of(refused_starts, &refusal::is_in_force);
  }
};

void print_findings(const findings& found);

// A name from a file or from the user: as it is if no terminal or shell would act on it, and otherwise
// quoted.
std::string shown(std::string_view name);

// The first `most` of them, and how many more there are.
std::string listed(const std::vector<std::string>& names, std::size_t most = SIZE_MAX);

}  // namespace compart::cli
