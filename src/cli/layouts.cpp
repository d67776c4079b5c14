#include "layouts.hpp"

#include <compart/live/refusal.hpp>
#include <map>
#include <sstream>

#include "../preload/obstacles.hpp"
#include "../preload/other_layout.hpp"
#include "places.hpp"
#include "subprocess.hpp"

namespace compart::cli {
namespace {

bool has_preload_library(unsigned layout) {
  return detail::preload_library_in(helper_folder().c_str(), layout).size() != 0;
}

bool has_earlier_layouts() {
  for (unsigned layout = 1; layout < detail::own_layout; ++layout) {
    if (has_preload_library(layout)) return true;
  }
  return false;
}

// Only the loader knows where it will find them. It runs none of their code for this.
std::vector<std::string> libraries_of(const std::string& program) try {
  std::vector<std::string> variables = own_environment();
  std::erase_if(variables, [](const std::string& each) { return each.starts_with("LD_PRELOAD="); });
  const std::string loader = detail::os::module_containing(detail::bytes_at(getauxval(AT_BASE))).path();
  // $ORIGIN is the folder of the file itself, not of a link to it.
  std::istringstream lines{
      run_to_end({loader, "--list", std::filesystem::canonical(program)}, variables).output};
  std::vector<std::string> paths;
  for (std::string line; std::getline(lines, line);) {
    // "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)"
    line.resize(std::min(line.size(), line.rfind(" (0x")));
    const std::size_t arrow = line.find(" => ");
    if (line.starts_with('\t')) paths.push_back(line.substr(arrow != std::string::npos ? arrow + 4 : 1));
  }
  return paths;
} catch (const std::system_error&) {
  // A limit may forbid another process. A library of another layout then stops the program itself.
  return {};
}

// A file of each layout.
std::map<unsigned, std::string> layouts_among(const std::string& program,
                                              const std::vector<std::string>& others) {
  std::map<unsigned, std::string> files{{detail::inspect_program(program.c_str()).layout, program}};
  for (const std::string& each : others) files.emplace(detail::layout_of(each.c_str()), each);
  files.erase(0);
  return files;
}

unsigned shared_layout(const std::map<unsigned, std::string>& files) {
  if (files.empty()) {
    // COMPART_HELPER_DIR may name the helpers of one other release.
    const unsigned only = detail::layout_of((helper_folder() / "compart-preload.so").c_str());
    return only != 0 && !has_preload_library(detail::own_layout) ? only : detail::own_layout;
  }
  const auto& [layout, file] = *files.begin();
  if (const auto& [other_layout, other_file] = *files.rbegin(); other_layout != layout) {
    detail::refuse(
        "{:?} (layout {}) and {:?} (layout {}) were built with releases of compart that cannot share a "
        "process. Rebuild the first",
        file, layout, other_file, other_layout);
  }
  if (layout != detail::own_layout && !has_preload_library(layout))
    detail::refuse("{}", detail::helpers_are_gone(file.c_str(), layout, helper_folder().c_str()).c_str());
  return layout;
}

}  // namespace

unsigned layout_for(const std::string& program, const std::vector<std::string>& preloads) {
  const auto files = layouts_among(program, preloads);
  // Asking the loader takes a process, so only where there is a choice.
  return shared_layout(files.empty() && has_earlier_layouts() ? layouts_among(program, libraries_of(program))
                                                              : files);
}

unsigned layout_for_modules(const std::string& program, const std::vector<std::string>& modules) {
  return shared_layout(layouts_among(program, modules));
}

}  // namespace compart::cli
