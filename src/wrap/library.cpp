#include "library.hpp"

#include <compart/runtime/sonames.hpp>

#include "cli/gates.hpp"
#include "cli/module_symbols.hpp"

namespace compart::wrap {

library_file find_library(const std::string& soname) {
  cli::linked_modules no_program{""};
  const cli::module_symbols symbols{cli::library_to_gate(soname, no_program, false)};
  std::string name{detail::name_for_soname(symbols.file->soname())};
  std::ranges::replace_if(
      name, [](unsigned char each) { return std::isalnum(each) == 0; }, '_');
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0) name.insert(0, "lib");
  return {
      symbols.file->path(), symbols.file->soname(), name, {symbols.exports.begin(), symbols.exports.end()}};
}

}  // namespace compart::wrap
