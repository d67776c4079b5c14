#pragma once

#include <compart/gate/function.hpp>
#include <compart/runtime/sonames.hpp>
#include <span>

// The libraries and functions that this module's macros name, and those that compart run does.

// Every COMPART_WRAP adds a pointer to this section, so the list is whole before any constructor runs. Each
// file that includes a wrapper repeats its pointers.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
[[gnu::weak,
  gnu::visibility(
      "hidden")]] extern const compart::detail::wrapped_function* const __start_compart_functions[];
[[gnu::weak, gnu::visibility(
                 "hidden")]] extern const compart::detail::wrapped_function* const __stop_compart_functions[];
// NOLINTEND(bugprone-reserved-identifier)
}

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::span<const wrapped_function* const> functions_of_module() {
  return {__start_compart_functions, __stop_compart_functions};
}

inline std::span<const library_declaration* const> libraries_of(const module_page& module) {
  return {module.first_declared, module.last_declared};
}

// By this module.
[[gnu::cold]] inline bool is_described(const library_declaration& declared, const char* function = nullptr) {
  const auto functions = functions_of_module();
  return std::any_of(functions.begin(), functions.end(), [&](const wrapped_function* each) {
    return each->declared_in == &declared &&
           (function == nullptr || std::strcmp(each->site.function, function) == 0);
  });
}

// The sonames after --gate, with commas.
inline std::string_view gated_sonames() {
  const char* list = secure_getenv(gated_variable);
  return list != nullptr ? list : "";
}

[[gnu::cold]] inline bool is_gated_by_option(std::string_view soname) {
  for (std::string_view list = gated_sonames(); !list.empty();) {
    if (const std::string_view asked = take_item(list); soname == asked || is_copy_in_wheel(soname, asked))
      return true;
  }
  return false;
}

[[gnu::cold]] inline bool gates_whole_libraries() {
  const auto libraries = libraries_of(compart_module);
  // compart check cannot know what the modules after this one leave undescribed.
  return !gated_sonames().empty() || secure_getenv("COMPART_DETAIL_CHECK_LOG") != nullptr ||
         std::any_of(libraries.begin(), libraries.end(), [](const library_declaration* each) {
           return each->soname != nullptr && !is_described(*each);
         });
}

}  // namespace compart::detail
#pragma GCC visibility pop
