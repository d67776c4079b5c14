#pragma once

#include <unistd.h>

#include <compart/lock/self_test.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/runtime/process.hpp>
#include <compart/start/declarations.hpp>

// Turns the settings in the code and the environment into what is in force.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The two settings of one library. Where it has none of its own, it has the process's.
struct library_options {
  os::text<96> backend_variable, violation_variable;
  library_settings in_code;
  option backends, on_violation;

  [[gnu::cold]] library_options(std::string_view name, const settings& code)
      : backend_variable{variable_for(name, "BACKEND")},
        violation_variable{variable_for(name, "ON_VIOLATION")},
        in_code{settings_for(name, code)},
        backends{backend_variable.c_str(), is_given(in_code.backend) ? in_code.backend : code.backend, "auto",
                 code.forbid_weakening},
        on_violation{violation_variable.c_str(),
                     is_given(in_code.on_violation) ? in_code.on_violation : code.on_violation, "abort",
                     code.forbid_weakening} {}

  [[nodiscard]] bool has_backend() const { return backends.is_in_environment() || is_given(in_code.backend); }
  [[nodiscard]] bool has_mode() const {
    return on_violation.is_in_environment() || is_given(in_code.on_violation);
  }

  static os::text<96> variable_for(std::string_view name, const char* setting) {
    os::text<96> variable;
    variable.add("COMPART_");
    for (const char letter : name) variable.add("{}", letter_in_variable(letter));
    variable.add("_{}", setting);
    return variable;
  }

 private:
  static bool is_given(const char* text) { return text != nullptr && !trimmed(text).empty(); }

  static library_settings settings_for(std::string_view name, const settings& code) {
    for (const library_settings& each : code.libraries) {
      if (each.name != nullptr && same_library(each.name, name)) return each;
    }
    return {};
  }
};

[[gnu::cold]] inline os::log_format log_format_asked_for() {
  const char* set = secure_getenv(os::log_format_variable);
  const std::string_view name = trimmed(set != nullptr ? set : "");
  if (os::logs_json()) return os::log_format::json;
  if (!name.empty() && !same_name(name, "text"))
    os::refuse_to_start("{} is neither text nor json.", os::log_format_variable);
  return os::log_format::text;
}

// The library in COMPART_library_BACKEND=… or COMPART_library_ON_VIOLATION=…, and otherwise nothing.
[[gnu::cold]] inline std::string_view library_named_by(std::string_view assignment) {
  constexpr std::string_view prefix = "COMPART_";
  std::string_view variable = assignment.substr(0, assignment.find('='));
  if (!variable.starts_with(prefix)) return {};
  variable.remove_prefix(prefix.size());
  for (const std::string_view suffix : {"_BACKEND", "_ON_VIOLATION"}) {
    if (variable.ends_with(suffix)) return variable.substr(0, variable.size() - suffix.size());
  }
  return {};
}

// All at the start, even for libraries that are loaded later: SAFE has to be set up for every lock in use.
[[gnu::cold]] inline const policy_table* choose_policies(const policy& defaults, const settings& code,
                                                         backend_chooser& chooser) {
  const address_range pages = os::map_guarded(sizeof(policy_table));
  auto* table = new (pages.data()) policy_table;
  const auto add = [&](std::string_view name) {
    if (name.empty() || table->find(name) != nullptr) return;
    const library_options own{name, code};
    if (!own.has_backend() && !own.has_mode()) return;
    if (table->count == most_libraries)
      os::refuse_to_start("the settings name more than {} libraries.", most_libraries);
    policy_table::entry& added = table->entries[table->count++];
    added.name.add("{}", name);
    added.chosen = defaults;
    if (own.has_backend()) chooser.choose(own.backends, added.chosen);
    if (own.has_mode()) added.chosen.on_violation = own.on_violation.checked(parse_violation_mode);
  };
  for (const library_settings& each : code.libraries) add(each.name != nullptr ? each.name : "");
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) add(library_named_by(*each));
  os::must_protect(pages, PROT_READ);
  return table;
}

[[gnu::cold]] inline const char* read_only_copy(std::string_view text) {
  const address_range copy = os::map_guarded(text.size() + 1);
  text.copy(reinterpret_cast<char*>(copy.begin), text.size());
  os::must_protect(copy, PROT_READ);
  return reinterpret_cast<const char*>(copy.begin);
}

[[gnu::cold]] inline void apply_settings(process_state& state, const settings& code) {
  const options chosen{code};
  backend_chooser chooser;
  chooser.has_undescribed_libraries = gates_whole_libraries();
  state.access = chosen.access.checked(parse_access);
  state.defaults.on_violation = chosen.on_violation.checked(parse_violation_mode);
  state.allow_ungated = read_only_copy(checked_exemptions(chosen, code));
  state.helper_milliseconds = chosen.time_limit.checked(parse_limit).value;
  state.helper_mebibytes = chosen.memory_limit.checked(parse_limit).value;
  chooser.choose(chosen.backends, state.defaults);
  state.policies = choose_policies(state.defaults, code, chooser);
  state.locks_pages = chooser.chose_pages;
  state.isolates = chooser.chose_helpers || chooser.sealing_key >= 0;
  state.first_sealing_key = chooser.sealing_key;
  state.checks_lock_order = secure_getenv("COMPART_DETAIL_CHECK_LOCKS") != nullptr;
  state.forbids_weakening = code.forbid_weakening;
  state.needs_xsave = arch::needs_xsave() ? 1 : 0;
  state.key = chooser.key;
  if (state.key < 0) return;
  state.anchor.key_bits = arch::access_disabled(state.key) | arch::write_disabled(state.key);
  state.anchor.locked_bits =
      state.access == library_access::read ? arch::write_disabled(state.key) : state.anchor.key_bits;
  state.saved_rights_offset = arch::saved_key_rights_offset();
}

inline policy policy_of(std::string_view library) {
  const policy* own = process().policies->find(without_wheels_hash(library));
  return own != nullptr ? *own : process().defaults;
}

// A module that is loaded later cannot change what is in force, and must not run with less than it asks for.
[[gnu::cold]] inline void require_settings_met(const settings& code) {
  const auto holds = [](const auto& asked, const auto& in_code, const policy& in_force) {
    return (in_code.backend == nullptr || asked.backends.checked(parse_backends).contains(in_force.kind)) &&
           (in_code.on_violation == nullptr ||
            asked.on_violation.checked(parse_violation_mode) == in_force.on_violation);
  };
  const options asked{code};
  bool met = holds(asked, code, process().defaults) &&
             (code.access == nullptr || asked.access.checked(parse_access) == process().access);
  for (const library_settings& each : code.libraries) {
    met =
        met && (each.name == nullptr || holds(library_options{each.name, code}, each, policy_of(each.name)));
  }
  if (!met) {
    os::refuse_to_start("the COMPART_SETTINGS of {} differ from those in force. Set them in one module only.",
                        os::module_containing(&compart_module).path());
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
