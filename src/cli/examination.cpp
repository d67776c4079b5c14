#include "examination.hpp"

#include "copies.hpp"
#include "gated_libraries.hpp"
#include "gates.hpp"
#include "known_parsers.hpp"
#include "scripts.hpp"
#include "start_checks.hpp"

namespace compart::cli {
namespace {

void find_other_parsers(const planned_process& process, findings& found) {
  for (const module_symbols& each : process.modules()) {
    const module_file& file = *each.file;
    const known_parser* parser = parser_with_soname(file.soname());
    // A wheel's copy of a wrapped library is among the copies.
    const bool has_wrapper = std::ranges::any_of(
        process.wrappers().by_soname(), [&](const auto& wrapper) { return file.answers_to(wrapper.first); });
    if (parser != nullptr && !has_wrapper && !process.is_gated_by_name(file) &&
        why_not_gated(file, process.program(), false).empty())
      found.parsers.push_back({file.soname(), std::string{parser->reads}});
  }
}

void find_other_dependencies(const planned_process& process, findings& found) {
  if (process.program() == nullptr || process.modules().empty()) return;
  const module_symbols& program = process.modules().front();
  for (const module_symbols& each : process.modules()) {
    const module_file& file = *each.file;
    const auto is_imported = [&](std::string_view name) { return each.exports.contains(name); };
    if (parser_with_soname(file.soname()) == nullptr && process.wrapper_of(file) == nullptr &&
        !process.is_gated_by_name(file) && file.soname() != "libm.so.6" &&
        std::ranges::any_of(program.imports, is_imported) &&
        why_not_gated(file, process.program(), false).empty())
      found.other_libraries.push_back(file.soname());
  }
}

void find_later_loads(const planned_process& process, findings& found) {
  for (const module_symbols& each : process.modules()) {
    if (each.imports.contains("dlmopen")) found.users_of_dlmopen.push_back(each.file->file_name());
    if (each.imports.contains("dlopen")) found.users_of_dlopen.push_back(each.file->file_name());
  }
}

}  // namespace

bool examine_program(const examination_options& options) {
  findings found;
  found.program = path_of_program(options.program);
  if (std::string runs = file_that_runs(found.program); runs != found.program)
    found.interpreter = std::move(runs);
  const planned_process process{found.program, options.preloads, options.gates};
  for (const std::string& each : process.obstacles()) found.refused_starts.push_back({each});
  find_gated_libraries(process, found);
  find_copies(process, found);
  find_other_parsers(process, found);
  find_other_dependencies(process, found);
  find_later_loads(process, found);
  print_findings(found);
  return found.would_start();
}

}  // namespace compart::cli
