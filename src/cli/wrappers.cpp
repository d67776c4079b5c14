#include "wrappers.hpp"

#include <compart/runtime/sonames.hpp>

#include "declarations.hpp"

namespace compart::cli {

process_wrappers::process_wrappers(linked_modules& modules, const std::vector<std::string>& preloads) {
  for (const module_pointer& each : modules.all()) add(each, true, modules.search());
  for (const std::string& path : preloads) {
    if (const module_pointer file = module_or_null(path)) add(file, false, modules.search());
  }
}

const process_wrappers::wrapper* process_wrappers::find(const std::string& soname) const {
  const auto found = wrappers_.find(soname);
  return found != wrappers_.end() ? &found->second : nullptr;
}

std::string process_wrappers::name_of(const std::string& soname) const {
  if (const wrapper* found = find(soname)) return found->name;
  std::string name{detail::name_for_soname(soname)};
  for (const auto& [original, each] : by_soname()) {
    if (detail::is_copy_in_wheel(soname, original))
      return each.name + name.substr(detail::without_wheels_hash(name).size());
  }
  return name;
}

bool process_wrappers::describes(const std::string& soname) const {
  const wrapper* found = find(soname);
  return found != nullptr && !found->functions.empty();
}

void process_wrappers::add(const module_pointer& module, bool is_linked, const library_search& search) try {
  if (!includes_compart(*module)) return;
  files_.push_back(module);
  if (const auto declared = settings_declared_in(*module); declared && !std::exchange(has_settings_, true))
    settings_ = *declared;
  std::set<std::string_view> exports;
  module->elf().for_each_exported_function(
      [&](std::string_view name, const Elf64_Sym&) { exports.insert(name); });
  for (const declared_library& library : libraries_declared_in(*module)) {
    std::string soname{library.soname.substr(library.soname.rfind('/') + 1)};
    // It may be the linker's name, which leads to a file with another soname.
    if (const module_pointer file =
            is_linked && soname.ends_with(".so") ? module_or_null(search.path_of(soname)) : nullptr)
      soname = file->soname();
    const auto [place, is_new] = wrappers_.try_emplace(soname);
    wrapper& owner = place->second;
    if (is_new) {
      owner.name = library.name;
      owner.loaded_as = library.soname;
      owner.linked_into = is_linked ? module : nullptr;
    }
    for (const declared_function& each : library.functions) {
      owner.functions.insert(each.name);
      if (owner.linked_into != module) continue;
      if (each.is_overridden) owner.overridden.insert(each.name);
      if (!module->elf().is_library() && !exports.contains(each.name)) owner.unexported.insert(each.name);
    }
  }
} catch (const std::runtime_error& error) {
  detail::refuse("the wrappers in {:?} cannot be read: {}", module->path(), error.what());
}

}  // namespace compart::cli
