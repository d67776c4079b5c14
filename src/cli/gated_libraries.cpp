#include "gated_libraries.hpp"

#include <compart/runtime/sonames.hpp>

#include "backend_lists.hpp"
#include "runtime_types.hpp"

namespace compart::cli {
namespace {

function_names imported_from(const module_symbols& library, const planned_process& process) {
  function_names names;
  for (const module_symbols& module : process.modules()) {
    for (const std::string_view each : module.imports) {
      if (library.exports.contains(each)) names.insert(each);
    }
  }
  return names;
}

bool is_hardened(const std::string& name) {
  const char* folder = std::getenv(detail::library_options::variable_for(name, "HARDEN").c_str());
  return folder != nullptr && *folder != '\0';
}

void add_described(findings::gated_library library, const process_wrappers::wrapper& wrapper,
                   const function_names& imports, const planned_process& process, findings& found) {
  library.name = wrapper.name;
  library.backend = process.backend_of(wrapper);
  library.is_described = true;
  for (const std::string_view each : imports) {
    if (!wrapper.functions.contains(each)) library.undescribed_imports.emplace_back(each);
  }
  found.gated.push_back(library);
  if (library.undescribed_imports.empty()) return;
  found.refused_calls.push_back(
      {fmt::format("no description of {}. The same holds while {} is hardened or upgraded",
                   listed(library.undescribed_imports), shown(wrapper.name)),
       {detail::backend_kind::sealed, detail::backend_kind::process},
       detail::isolates(library.backend) || is_hardened(wrapper.name)});
}

bool has_working_key(detail::os::line& reason) {
  const int key = detail::allocate_tested_key(reason);
  return key >= 0 && pkey_free(key) == 0;
}

void add_by_name(findings::gated_library library, const process_wrappers& wrappers, findings& found) {
  using detail::backend_kind;
  const std::string& soname = library.soname;
  library.name = wrappers.name_of(soname);
  const detail::backend_list backends = backends_by_name(library.name, wrappers.settings_in_code());
  found.refused_starts.push_back({why_no_backend(soname, library.name),
                                  {backend_kind::sealed, backend_kind::process},
                                  backends.count == 0});
  detail::os::line reason;
  const backend_kind* chosen = std::ranges::find_if(
      backends, [&](backend_kind kind) { return kind != backend_kind::pkey || has_working_key(reason); });
  if (chosen != backends.end()) {
    library.backend = *chosen;
    found.gated.push_back(library);
  } else if (backends.count != 0) {
    found.refused_starts.push_back(
        {fmt::format("cannot gate {:?}: {}", soname, reason.c_str()), {backend_kind::pkey}});
  }
}

void add_if_gated(const module_symbols& module, bool is_loaded, const planned_process& process,
                  findings& found) {
  const process_wrappers::wrapper* wrapper = process.wrapper_of(*module.file);
  if (wrapper == nullptr && !process.is_gated_by_name(*module.file)) return;
  const function_names imports = is_loaded ? imported_from(module, process) : function_names{};
  const findings::gated_library library{.soname = module.file->soname(),
                                        .is_loaded_at_start = is_loaded,
                                        .has_cpp_interface = module.has_cpp_interface,
                                        .exported = module.exports.size(),
                                        .imported = imports.size()};
  if (wrapper != nullptr) return add_described(library, *wrapper, imports, process, found);
  if (!detail::is_under_compart(library.soname) && !module.exports.contains("malloc"))
    return add_by_name(library, process.wrappers(), found);
  found.refused_starts.push_back(
      {fmt::format("cannot gate {:?}: compart itself stands on it", library.soname)});
}

// As liblzma does in a program that includes compart.
bool serves_only_unwinder(const module_file& library, const planned_process& process) {
  const process_wrappers::wrapper* wrapper = process.wrapper_of(library);
  if (wrapper == nullptr || wrapper->linked_into != nullptr) return false;
  return std::ranges::none_of(process.modules(), [&](const module_symbols& each) {
    return !each.file->soname().starts_with("libunwind.") &&
           std::ranges::count(each.file->elf().dynamic_texts(DT_NEEDED), library.soname()) != 0;
  });
}

}  // namespace

void find_gated_libraries(const planned_process& process, findings& found) {
  for (const module_symbols& each : process.modules()) {
    if (!serves_only_unwinder(*each.file, process)) add_if_gated(each, true, process, found);
  }
  if (found.gated.size() > detail::most_libraries) {
    found.refused_starts.push_back({fmt::format("{} libraries would be gated, and the limit is {}",
                                                found.gated.size(), detail::most_libraries)});
  }
  for (const auto& [soname, library] : process.gates()) {
    if (std::ranges::none_of(process.modules(), [&name = soname](const module_symbols& each) {
          return each.file->answers_to(name);
        }))
      add_if_gated(library, false, process, found);
  }
}

}  // namespace compart::cli
