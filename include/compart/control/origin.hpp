#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include <compart/live/elf_file.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// As the kernel names it. Empty without /proc.
inline std::string file_mapped_at(word address) {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    const word first = std::strtoul(line.c_str(), &rest, 16), end = std::strtoul(rest + 1, nullptr, 16);
    if (address < first || address >= end || line.find('/') == std::string::npos) continue;
    for (std::size_t place = 0; (place = line.find("\\012", place)) != std::string::npos;)
      line.replace(place, 4, "\n");
    return line.substr(line.find('/'));
  }
  return "";
}

// The file that a module was loaded from, and whether a restart would load another. That is null if it cannot
// be told.
inline nlohmann::json origin_of(const os::elf_module& module) {
  constexpr std::string_view deleted = " (deleted)";
  std::string path = file_mapped_at(module.extent().begin);
  if (path.empty()) return {{"path", module.path()}, {"replaced_on_disk", nullptr}};
  bool is_replaced = path.ends_with(deleted);
  if (is_replaced) path.resize(path.size() - deleted.size());
  // An update may leave the file, and lead the soname's link to another.
  std::error_code error;
  if (const auto linked = std::filesystem::canonical(module.path(), error);
      !module.is_executable() && *module.path() == '/' && !error)
    is_replaced |= linked != path;
  return {{"path", path}, {"replaced_on_disk", is_replaced}};
}

}  // namespace compart::detail
#pragma GCC visibility pop
