#include "start_checks.hpp"

#include "../preload/obstacles.hpp"
#include "module_file.hpp"

namespace compart::cli {

std::string path_of_program(const std::string& name) {
  std::string path = detail::find_program(name.c_str()).c_str();
  if (path.empty()) detail::refuse("there is no program {:?} on the PATH", name);
  if (access(path.c_str(), F_OK) != 0) detail::refuse("cannot start {:?}: {}", path, detail::last_error());
  return path;
}

std::string obstacle_to_preloading(const std::string& path) {
  if (access(path.c_str(), X_OK) != 0)
    return fmt::format("{:?} cannot be executed: {}", path, detail::last_error());
  if (getuid() != geteuid() || getgid() != getegid())
    return "the real and effective user or group differ, so the loader would not preload";
  return detail::inspect_program(path.c_str()).obstacle.c_str();
}

// The loader only warns of a preload library that it cannot use, and runs the program all the same.
std::filesystem::path checked_preload(const std::filesystem::path& file, bool has_gates) {
  try {
    bool is_preload = !has_gates;
    module_file{file}.elf().for_each_exported_function(
        [&](std::string_view name, const Elf64_Sym&) { is_preload |= name == "compart_catch_up"; });
    if (!is_preload) detail::refuse("it was not built by compart_add_preload");
  } catch (const std::runtime_error& error) {
    detail::refuse("{:?} cannot be preloaded: {}", file.string(), error.what());
  }
  std::filesystem::path whole = std::filesystem::absolute(file).lexically_normal();
  if (whole.string().find_first_of(":;$") != std::string::npos ||
      whole.filename().string().find(' ') != std::string::npos)
    detail::refuse(
        "the loader cannot be given {:?}. Move it to a path with no colon, semicolon or dollar sign, and no "
        "space in its name",
        whole.string());
  return whole;
}

}  // namespace compart::cli
