#pragma once

#include <compart/describe/patch_format.hpp>
#include <compart/gate/function.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/runtime/layout.hpp>
#include <compart/runtime/sonames.hpp>
#include <span>

// The libraries and functions that this module's macros name, and those that compart run does.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool is_patch(const os::elf_module& module) {
  return !module.find_note(patch_note_owner).content.empty();
}

// Null if the module does not include compart, or is a patch.
[[gnu::cold]] inline const module_page* page_of(const os::elf_module& module) {
  const os::elf_note note = module.find_note("compart");
  if (note.content.empty() || is_patch(module)) return nullptr;
  if (note.type != COMPART_DETAIL_LAYOUT_VERSION) {
    os::refuse_to_start(
        "{} was built with a release of compart (layout {}) that cannot share a process with this one "
        "(layout {}). Rebuild the older file, or keep its release's helpers and use those.",
        module.path(), note.type, COMPART_DETAIL_LAYOUT_VERSION);
  }
  std::int32_t distance = 0;
  std::memcpy(&distance, note.content.data(), sizeof distance);
  return reinterpret_cast<const module_page*>(note.content.data() + distance);
}

inline std::span<const listed_function> functions_of_module() {
  return {__start_compart_functions, __stop_compart_functions};
}

inline std::span<const library_declaration* const> libraries_of(const module_page& module) {
  return {module.first_declared, module.last_declared};
}

// By this module.
[[gnu::cold]] inline bool is_described(const library_declaration& declared, const char* function = nullptr) {
  const auto functions = functions_of_module();
  return std::any_of(functions.begin(), functions.end(), [&](const listed_function& each) {
    return each.declared_in == &declared && (function == nullptr || std::strcmp(each.name, function) == 0);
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

[[gnu::cold]] inline bool declares_whole_library(const module_page& module) {
  return std::ranges::any_of(libraries_of(module), [&](const library_declaration* declared) {
    return declared->soname != nullptr &&
           std::none_of(module.first_described, module.last_described,
                        [&](const listed_function& each) { return each.declared_in == declared; });
  });
}

// Any module may be the first to start.
[[gnu::cold]] inline bool gates_whole_libraries() {
  bool found = !gated_sonames().empty() || secure_getenv("COMPART_DETAIL_CHECK_LOG") != nullptr ||
               declares_whole_library(compart_module);
  os::for_each_module([&](const os::elf_module& module) {
    const module_page* page = found || !os::is_relocated(module) ? nullptr : page_of(module);
    found |= page != nullptr && declares_whole_library(*page);
  });
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
