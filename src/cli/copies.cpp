#include "copies.hpp"

#include "declarations.hpp"
#include "known_parsers.hpp"

namespace compart::cli {
namespace {

const std::vector<detail::backend_kind>& protecting_backends() {
  using enum detail::backend_kind;
  static const std::vector backends{pkey, mprotect, sealed, process};
  return backends;
}

function_names in_both(const auto& names, const std::unordered_set<std::string_view>& others) {
  function_names both;
  for (const std::string_view each : names) {
    if (others.contains(each)) both.insert(each);
  }
  return both;
}

std::string title_of(const std::string& soname) {
  const known_parser* parser = parser_with_soname(soname);
  return parser != nullptr ? std::string{parser->name} : shown(soname);
}

// A copy may show in several ways, and the first says most.
void add_copy(std::string library, const module_file& module, const function_names& exported,
              findings& found) {
  for (const findings::unprotected_copy& each : found.copies) {
    if (each.library == library && each.path == module.path()) return;
  }
  found.copies.push_back({std::move(library), module.path(),
                          exported.empty() ? "" : std::string{*exported.begin()}, exported.size()});
}

void refuse_under(const std::vector<detail::backend_kind>& backends, std::string reason,
                  detail::backend_kind in_force, findings& found) {
  found.refused_starts.push_back({std::move(reason), backends, std::ranges::count(backends, in_force) != 0});
}

// Empty if the user asked for no more than the default.
std::string what_asks_for_more(const std::string& soname, const process_wrappers::wrapper& wrapper,
                               const planned_process& process) {
  if (wrapper.linked_into != nullptr) return "the wrapper in " + shown(wrapper.linked_into->path());
  if (process.gates().contains(soname)) return "--gate";
  return process.wrappers().settings_in_code().forbid_weakening ? "forbid_weakening" : "";
}

// One function is enough, as it is for the check at start.
void find_exported_copy(const module_symbols& module, const std::string& soname,
                        const process_wrappers::wrapper& wrapper, const planned_process& process,
                        findings& found) {
  const module_file& file = *module.file;
  const function_names exported = in_both(wrapper.functions, module.exports);
  if (exported.empty() || includes_compart(file) || process.wrapper_of(file) == &wrapper ||
      (file.answers_to(soname) && process.is_gated_by_name(file)))
    return;
  add_copy(title_of(soname), file, exported, found);
  if (process.is_exempt(file, exported)) return;
  const std::string asker = what_asks_for_more(soname, wrapper, process);
  refuse_under(
      asker.empty() ? std::vector{detail::backend_kind::sealed, detail::backend_kind::process}
                    : protecting_backends(),
      fmt::format("{} exports its own copy of {}, and {} lets no call go round the gate", shown(file.path()),
                  title_of(soname), asker.empty() ? "a back end that isolates" : asker),
      process.backend_of(wrapper), found);
}

// A linked COMPART_LIBRARY that stands alone gates one file, and no wheel's copy of it.
void find_second_copies(const std::string& soname, const process_wrappers::wrapper& wrapper,
                        const planned_process& process, findings& found) {
  for (const module_symbols& each : process.modules()) {
    const module_file& file = *each.file;
    if (file.soname() == soname || !file.answers_to(soname)) continue;
    add_copy(title_of(soname), file, {each.exports.begin(), each.exports.end()}, found);
    if (process.is_exempt(file, {"*"})) continue;
    refuse_under(protecting_backends(),
                 fmt::format("{} is a second copy of {}", shown(file.path()), shown(soname)),
                 process.backend_of(wrapper), found);
  }
}

void check_linked_wrapper(const std::string& soname, const process_wrappers::wrapper& wrapper,
                          const planned_process& process, findings& found) {
  if (wrapper.functions.empty()) return find_second_copies(soname, wrapper, process, found);
  const module_file& file = *wrapper.linked_into;
  const auto refuse_for = [&](const function_names& functions, const char* problem) {
    if (process.is_exempt(file, functions)) return;
    refuse_under(
        protecting_backends(),
        fmt::format("{} {} {}", shown(file.path()), problem, listed({functions.begin(), functions.end()}, 4)),
        process.backend_of(wrapper), found);
  };
  if (!wrapper.overridden.empty()) add_copy(title_of(soname), file, {}, found);
  refuse_for(wrapper.overridden, "has its own definition, in place of the gate, of");
  refuse_for(wrapper.unexported, "does not export the gate of");
}

// By its symbols, which a stripped file has only if it exports them.
void find_copy_by_symbols(const module_symbols& module, const std::string& soname, const auto& functions,
                          findings& found) {
  const function_names shared = in_both(functions, module.own_functions);
  if (amounts_to_copy(shared.size(), functions.size()))
    add_copy(title_of(soname), *module.file, in_both(shared, module.exports), found);
}

void find_static_copies(const module_symbols& module, const planned_process& process, findings& found) {
  // A copy in a gated library runs behind that library's gate.
  if (process.wrapper_of(*module.file) != nullptr || process.is_gated_by_name(*module.file)) return;
  if (!includes_compart(*module.file)) {
    for (const auto& [soname, wrapper] : process.wrappers().by_soname())
      find_copy_by_symbols(module, soname, wrapper.functions, found);
    for (const auto& [soname, library] : process.gates())
      find_copy_by_symbols(module, soname, in_both(library.exports, library.own_functions), found);
  }
  for (const known_parser* each : parsers_built_into(*module.file))
    add_copy(std::string{each->name}, *module.file, {}, found);
}

}  // namespace

void find_copies(const planned_process& process, findings& found) {
  for (const auto& [soname, wrapper] : process.wrappers().by_soname()) {
    if (wrapper.linked_into != nullptr) check_linked_wrapper(soname, wrapper, process, found);
    for (const module_symbols& each : process.modules())
      find_exported_copy(each, soname, wrapper, process, found);
  }
  for (const module_symbols& each : process.modules()) find_static_copies(each, process, found);
}

}  // namespace compart::cli
