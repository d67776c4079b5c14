#include "run.hpp"

#include <compart/live/elf_file.hpp>
#include <optional>

#include "../preload/obstacles.hpp"
#include "../preload/variables.hpp"
#include "gates.hpp"
#include "layouts.hpp"
#include "places.hpp"
#include "scripts.hpp"
#include "subprocess.hpp"
#include "system_calls.hpp"

namespace compart::cli {
namespace {

namespace fs = std::filesystem;
namespace variables = detail::run_variables;
using detail::refuse;

void put_first_in(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + ":" + rest : item).c_str(), 1);
}

// The loader only warns of a preload library that it cannot use, and runs the program all the same.
void preload(const fs::path& file, bool has_gates) {
  const std::string content = detail::read_file(file, std::size_t{1} << 30);
  try {
    bool is_preload = !has_gates;
    detail::elf_file{content}.for_each_function(
        [&](std::string_view name, const Elf64_Sym&) { is_preload |= name == "compart_catch_up"; });
    if (!is_preload) refuse("it was not built by compart_add_preload");
  } catch (const std::runtime_error& error) {
    refuse("{:?} cannot be preloaded: {}", file.string(), error.what());
  }
  const fs::path whole = fs::absolute(file).lexically_normal();
  if (whole.string().find_first_of(":;$") != std::string::npos ||
      whole.filename().string().find(' ') != std::string::npos)
    refuse(
        "the loader cannot be given {:?}. Move it to a path with no colon, semicolon or dollar sign, and no "
        "space in its name",
        whole.string());
  // A space separates the items of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
  const bool has_space = whole.string().find(' ') != std::string::npos;
  if (has_space) put_first_in("LD_LIBRARY_PATH", whole.parent_path());
  put_first_in("LD_PRELOAD", has_space ? whole.filename() : whole);
}

std::string checked_program(const std::string& name) {
  std::string path = detail::find_program(name.c_str()).c_str();
  if (path.empty()) refuse("there is no program {:?} on the PATH", name);
  if (access(path.c_str(), X_OK) != 0) refuse("cannot start {:?}: {}", path, detail::last_error());
  if (const detail::os::line obstacle = detail::inspect_program(path.c_str()).obstacle; obstacle.size() != 0)
    refuse("{}. It was not started", obstacle.c_str());
  if (getuid() != geteuid() || getgid() != getegid())
    refuse("the real and effective user or group differ, so the loader would not preload");
  return path;
}

// The program may change its folder.
void make_absolute(const char* variable) {
  const char* path = std::getenv(variable);
  if (path != nullptr && *path != '\0') setenv(variable, fs::absolute(path).c_str(), 1);
}

// Those of an outer compart run stay.
void add_gates(const run_options& options, const std::string& program, unsigned layout) {
  if (options.gates.empty()) return;
  check_layout_can_gate(layout);
  const char* outer = std::getenv(variables::gated);
  std::string sonames = outer != nullptr ? outer : "";
  const bool has_safe_openssl = !options.safe.empty() || std::getenv(variables::safe_openssl) != nullptr;
  linked_modules modules{file_that_runs(program)};
  for (const std::string& each : options.gates) {
    const std::string soname = library_to_gate(each, modules, has_safe_openssl)->soname();
    if (("," + sonames + ",").find("," + soname + ",") == std::string::npos)
      sonames += (sonames.empty() ? "" : ",") + soname;
  }
  setenv(variables::gated, sonames.c_str(), 1);
}

void set_variables(const run_options& options, unsigned layout) {
  setenv(variables::first_process, std::to_string(getpid()).c_str(), 1);
  if (options.control) setenv(variables::control, "1", 1);
  if (!options.statistics_file.empty()) {
    if (!detail::owned_descriptor{
            open(options.statistics_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)}
             .is_open())
      refuse("cannot write {:?}: {}", options.statistics_file, detail::last_error());
    setenv(variables::statistics_file, fs::absolute(options.statistics_file).c_str(), 1);
  }
  if (!options.safe.empty()) {
    setenv(variables::safe_openssl, "1", 1);
    // The lazy binder saves vector registers on the stack, with pieces of keys in them.
    setenv("LD_BIND_NOW", "1", 1);
    preload(preload_folder(layout) / "compart-wiping.so", false);
  }
  for (const std::string& each : options.preloads) preload(each, true);
  preload(preload_folder(layout) / "compart-preload.so", true);
  setenv("COMPART_HELPER_DIR", helper_folder().c_str(), 1);
  for (const std::string& each : own_environment()) {
    const std::string name = each.substr(0, each.find('='));
    if (name == "COMPART_PATCH_DIR" || name == "COMPART_TRUSTED_KEYS" ||
        (name.starts_with("COMPART_") && name.ends_with("_HARDEN")))
      make_absolute(name.c_str());
  }
}

}  // namespace

void run(const run_options& options) {
  const std::string path = checked_program(options.command.front());
  const char* folder = std::getenv("COMPART_PATCH_DIR");
  if (!options.control && folder != nullptr && *folder != '\0')
    refuse("COMPART_PATCH_DIR is set, but nothing would watch it. Add --control");
  const auto policy =
      options.policy_file.empty() ? std::nullopt : std::optional{read_policy(options.policy_file)};
  const unsigned layout = layout_for(path, options.preloads);
  add_gates(options, path, layout);
  set_variables(options, layout);
  const std::vector<char*> words = c_strings(options.command);
  if (policy) enforce(*policy, options.log_only);
  execv(path.c_str(), words.data());
  refuse("cannot start {:?}: {}", path, detail::last_error());
}

}  // namespace compart::cli
