#pragma once

#include "helpers.hpp"

namespace support {

using compart::detail::repair_order;

inline std::string patch_path(const std::string& name) { return built("tests/patches/" + name + ".so"); }

inline compart::detail::repair_set& repairs() { return compart::detail::repair_set::of_process(); }

inline std::string apply_file(const std::string& name, const std::string& path) {
  return repairs().apply({.name = name, .bytes = file_content(path)});
}
inline std::string apply_as(const std::string& name, const std::string& patch) {
  return apply_file(name, patch_path(patch));
}

inline repair_order upgrade_of(const std::string& library, const std::string& path,
                               const std::string& name = "new") {
  return {.type = repair_order::file_type::upgrade,
          .name = name,
          .bytes = file_content(path),
          .library = library};
}

// What was done, or why not.
inline std::string outcome_of(repair_order order) {
  try {
    return repairs().apply(std::move(order));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

inline bool holds(const std::string& text, const std::string& piece) {
  const bool found = text.find(piece) != std::string::npos;
  if (!found) fmt::print(stderr, "{:?} lacks {:?}\n", text, piece);
  return found;
}

// Of the last that waits; empty if none does.
inline std::string unload_waits_for() {
  const nlohmann::json waiting = compart::detail::process_status()["unloading"];
  return waiting.empty() ? "" : waiting.back()["waiting_for"];
}

inline bool is_mapped(const std::string& name = "") {
  std::string maps = file_content("/proc/self/maps");
  for (const pid_t each : helpers_of()) maps += file_of_process(each, "maps");
  return maps.find("compart-patch-" + name) != std::string::npos;
}

inline std::string file_of(const char* soname) {
  link_map* map = nullptr;
  dlinfo(dlopen(soname, RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map);
  return map->l_name;
}

inline std::string with_replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t found = text.find(from); found != std::string::npos;
       found = text.find(from, found + to.size()))
    text.replace(found, from.size(), to);
  return text;
}

inline void save(const std::string& path, const std::string& content) {
  std::ofstream{path, std::ios::binary} << content;
}

}  // namespace support
