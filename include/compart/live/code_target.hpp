#pragma once

#include <compart/live/libraries.hpp>
#include <compart/live/patch_file.hpp>
#include <compart/live/redirect.hpp>
#include <compart/start/coverage.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The module whose code a patch changes.
struct code_target {
  library* owner = nullptr;  // null if it has no gate
  std::string build_id;
  std::string name;      // empty for the program
  address_range extent;  // as its file numbers addresses
  word loaded_at = 0;    // zero if only a helper can have it
};

inline code_target target_in(const os::elf_module& module) {
  const std::string soname{os::dynamic_symbols{module}.soname()};
  const address_range extent = module.extent();
  code_target found{nullptr,
                    build_id_of(module),
                    module.is_executable() ? "" : soname,
                    {extent.begin - module.base(), extent.size},
                    extent.begin};
  for (library* each : wrapped_libraries()) {
    const bool is_upgrade =
        is_loaded_by_compart(module) && each->soname != nullptr && soname == os::file_name(each->soname);
    if (each->soname != nullptr && (is_upgrade || each->compartment.code.begin == extent.begin))
      found.owner = each;
  }
  return found;
}

// Throws std::runtime_error.
inline code_target find_code_target(const patch_manifest& manifest) {
  if (manifest.build_ids.empty())
    refuse(
        "it changes code at an address, so it must name the build. Add COMPART_PATCH_BUILD_ID; this "
        "program's is {:?}",
        program_build_id());
  tell_preloads(nullptr);
  for (std::string_view list = manifest.build_ids; !list.empty();) {
    const std::vector<os::elf_module> found = modules_with(std::string{take_item(list)});
    if (!found.empty()) return target_in(found.front());
  }
  if (!manifest.hooks.empty())
    refuse("it was made for the build {}, which is neither this program nor a library that it has loaded",
           manifest.build_ids);
  os::elf_module namesake{dl_phdr_info{}};
  os::for_each_module([&](const os::elf_module& module) {
    if (manifest.soname.empty()
            ? module.is_executable()
            : !namesake.found() && os::dynamic_symbols{module}.soname() == manifest.soname)
      namesake = module;
  });
  if (!namesake.found()) refuse("it is for {}, which this process has not loaded", manifest.soname);
  code_target other = target_in(namesake);
  if (other.owner == nullptr) {
    refuse("it was made for the build {}, and {} is {}", manifest.build_ids,
           manifest.soname.empty() ? "this program" : "this process's " + manifest.soname,
           other.build_id.empty() ? "without a build ID" : other.build_id);
  }
  // It may be for an upgrade that is isolated, and has about the same size.
  return {other.owner, manifest.build_ids, other.name, other.extent, 0};
}

}  // namespace compart::detail
#pragma GCC visibility pop
