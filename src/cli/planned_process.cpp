#include "planned_process.hpp"

#include "gates.hpp"
#include "layouts.hpp"
#include "places.hpp"
#include "runtime_types.hpp"
#include "scripts.hpp"
#include "start_checks.hpp"

namespace compart::cli {
namespace {

// compart run leaves this to exec.
void check_readable(const std::string& path) try {
  (void)module_file{path};
} catch (const std::runtime_error& error) {
  detail::refuse("{:?} is no program: {}", path, error.what());
}

}  // namespace

template <class Step>
void planned_process::note_refusal(Step step) try {
  step();
} catch (const std::runtime_error& error) {
  obstacles_.emplace_back(error.what());
}

planned_process::planned_process(const std::string& program, const std::vector<std::string>& preloads,
                                 const std::vector<std::string>& gates)
    : files_{file_that_runs(program)} {
  if (std::string obstacle = obstacle_to_preloading(program); !obstacle.empty()) {
    obstacles_.push_back(std::move(obstacle));
  } else {
    note_refusal([&] { check_readable(file_that_runs(program)); });
  }
  read_wrappers(program, preloads);
  read_modules();
  for (const std::string& each : gates) {
    note_refusal([&] {
      const module_pointer library = library_to_gate(each, files_, false);
      gates_.try_emplace(library->soname(), library);
    });
  }
  // The self-test of the process back end looks there, as under compart run.
  setenv("COMPART_HELPER_DIR", helper_folder().c_str(), 1);
  detail::process_state state{};
  detail::apply_settings(state, wrappers_->settings_in_code());
  defaults_ = state.defaults;
  policies_ = state.policies;
  exemptions_ = state.allow_ungated;
}

void planned_process::read_wrappers(const std::string& program, const std::vector<std::string>& preloads) {
  std::vector<std::string> usable;
  for (const std::string& each : preloads)
    note_refusal([&] { usable.push_back(checked_preload(each, true)); });
  std::vector<std::string> paths = usable;
  for (const module_pointer& each : files_.all()) paths.push_back(each->path());
  unsigned layout = detail::own_layout;
  note_refusal([&] { layout = layout_for_modules(program, paths); });
  if (layout != detail::own_layout) {
    detail::refuse(
        "{:?} would run with layout {} of another release of compart, whose wrappers this command cannot "
        "read",
        program, layout);
  }
  usable.insert(usable.begin(), checked_preload(helper_file("compart-preload.so"), true));
  wrappers_ = std::make_unique<const process_wrappers>(files_, usable);
}

void planned_process::read_modules() {
  // A linked wrapper loads its library, even if the linker dropped that.
  for (const auto& [soname, wrapper] : wrappers_->by_soname()) {
    if (wrapper.linked_into == nullptr) continue;
    if (files_.find([&name = soname](const module_file& each) { return each.soname() == name; })) continue;
    if (const module_pointer library = module_or_null(files_.search().path_of(wrapper.loaded_as))) {
      files_.add(library);
    } else {
      obstacles_.push_back(fmt::format("{:?} has a wrapper for {:?}, which is not found",
                                       wrapper.linked_into->path(), wrapper.loaded_as));
    }
  }
  for (const auto& [name, needed_by, path] : files_.missing()) {
    obstacles_.push_back(
        fmt::format("{:?} needs {:?}, {}", needed_by, name,
                    path.empty() ? "which is not found" : fmt::format("and {:?} cannot be loaded", path)));
  }
  for (const module_pointer& each : files_.all()) {
    try {
      symbols_.emplace_back(each);
    } catch (const std::runtime_error& error) {
      obstacles_.push_back(fmt::format("{:?} cannot be read: {}", each->path(), error.what()));
    }
  }
}

bool planned_process::is_gated_by_name(const module_file& library) const {
  if (!library.elf().is_library() || wrappers_->describes(library.soname())) return false;
  return wrappers_->find(library.soname()) != nullptr ||
         std::ranges::any_of(gates_, [&](const auto& gate) { return library.answers_to(gate.first); });
}

const process_wrappers::wrapper* planned_process::wrapper_of(const module_file& library) const {
  return library.elf().is_library() && wrappers_->describes(library.soname())
             ? wrappers_->find(library.soname())
             : nullptr;
}

detail::backend_kind planned_process::backend_of(const process_wrappers::wrapper& wrapper) const {
  const detail::policy* own = policies_->find(wrapper.name);
  return own != nullptr ? own->kind : defaults_.kind;
}

bool planned_process::is_exempt(const module_file& module, const function_names& functions) const {
  const auto is_listed = [&](std::string_view name) { return detail::list_contains(exemptions_, name); };
  return is_listed(module.file_name()) || std::ranges::all_of(functions, is_listed);
}

}  // namespace compart::cli
