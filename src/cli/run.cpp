#include "run.hpp"

#include <compart/runtime/sonames.hpp>
#include <optional>
#include <sstream>

#include "../preload/variables.hpp"
#include "backend_lists.hpp"
#include "gates.hpp"
#include "layouts.hpp"
#include "places.hpp"
#include "runtime_types.hpp"
#include "scripts.hpp"
#include "start_checks.hpp"
#include "subprocess.hpp"
#include "system_calls.hpp"
#include "wrappers.hpp"

namespace compart::cli {
namespace {

namespace fs = std::filesystem;
namespace variables = detail::run_variables;
using detail::refuse;

void put_first_in(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + ":" + rest : item).c_str(), 1);
}

void preload(const fs::path& file, bool has_gates) {
  const fs::path whole = checked_preload(file, has_gates);
  // A space separates the items of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
  const bool has_space = whole.string().find(' ') != std::string::npos;
  if (has_space) put_first_in("LD_LIBRARY_PATH", whole.parent_path());
  put_first_in("LD_PRELOAD", has_space ? whole.filename() : whole);
}

// The program may change its folder.
void make_absolute(const char* variable) {
  const char* path = std::getenv(variable);
  if (path != nullptr && *path != '\0') setenv(variable, fs::absolute(path).c_str(), 1);
}

void check_backends(const std::string& soname, linked_modules& modules, std::vector<std::string> preloads) {
  // Reading every library would slow the start, and only the rare case needs it.
  if (backends_by_name(detail::name_for_soname(soname), {}).count != 0) return;
  preloads.push_back(helper_file("compart-preload.so"));
  for (const std::string& each : preloads) checked_preload(each, true);
  // An outer compart run may have brought wrappers too.
  if (const char* outer = std::getenv("LD_PRELOAD")) {
    std::istringstream items{outer};
    for (std::string each; std::getline(items, each, ':');)
      preloads.push_back(modules.search().path_of(each));
  }
  const process_wrappers wrappers{modules, preloads};
  const std::string name = wrappers.name_of(soname);
  if (!wrappers.describes(soname) && backends_by_name(name, wrappers.settings_in_code()).count == 0)
    refuse("{}", why_no_backend(soname, name));
}

void warn_of_misspelt_settings(const std::string& soname) {
  const std::string name{detail::name_for_soname(soname)};
  for (const char* setting : {"BACKEND", "ON_VIOLATION"}) {
    const auto misspelt = detail::library_options::variable_for("lib" + name, setting);
    if (std::getenv(misspelt.c_str()) == nullptr) continue;
    fmt::print(stderr, "compart: {} has no effect. A library's name in a setting has no LIB before it.\n",
               misspelt.c_str());
  }
}

// Those of an outer compart run stay.
void add_gates(const run_options& options, const std::string& program, unsigned layout) {
  if (options.gates.empty()) return;
  check_layout_can_gate(layout);
  const char* outer = std::getenv(variables::gated);
  std::string sonames = outer != nullptr ? outer : "";
  const char* outer_samples = std::getenv(variables::gated_samples);
  std::string samples = outer_samples != nullptr ? outer_samples : "";
  const bool has_safe_openssl = !options.safe.empty() || std::getenv(variables::safe_openssl) != nullptr;
  linked_modules modules{file_that_runs(program)};
  for (const std::string& each : options.gates) {
    const module_pointer library = library_to_gate(each, modules, has_safe_openssl);
    const std::string soname = library->soname();
    warn_of_misspelt_settings(soname);
    check_backends(soname, modules, options.preloads);
    if (("," + sonames + ",").find("," + soname + ",") != std::string::npos) continue;
    sonames += (sonames.empty() ? "" : ",") + soname;
    samples += fmt::format("{}{}={}", samples.empty() ? "" : ",", soname, sample_of_functions(*library));
  }
  setenv(variables::gated_samples, samples.c_str(), 1);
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

std::string prepare_to_run(const run_options& options) {
  std::string path = path_of_program(options.command.front());
  if (const std::string obstacle = obstacle_to_preloading(path); !obstacle.empty())
    refuse("{}. It was not started", obstacle);
  const char* folder = std::getenv("COMPART_PATCH_DIR");
  if (!options.control && folder != nullptr && *folder != '\0')
    refuse("COMPART_PATCH_DIR is set, but nothing would watch it. Add --control");
  const unsigned layout = layout_for(path, options.preloads);
  add_gates(options, path, layout);
  set_variables(options, layout);
  return path;
}

void run(const run_options& options) {
  const auto policy =
      options.policy_file.empty() ? std::nullopt : std::optional{read_policy(options.policy_file)};
  const std::string path = prepare_to_run(options);
  const std::vector<char*> words = c_strings(options.command);
  if (policy) enforce(*policy, options.log_only);
  execv(path.c_str(), words.data());
  refuse("cannot start {:?}: {}", path, detail::last_error());
}

}  // namespace compart::cli
