#pragma once

#include <compart/gate/function.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/start/start.hpp>
#include <cstring>

// Finds the copies of a library that would run outside the gate.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool is_exempt(std::string_view function) { return list_contains(process().allow_ungated, function); }
inline bool is_exempt(const os::elf_module& module) { return is_exempt(os::file_name(module.path())); }

// A patch, or another build of a library.
inline bool is_loaded_by_compart(const os::elf_module& module) {
  return is_patch(module) || std::string_view{module.path()}.starts_with(loaded_code_folder);
}

// True the first time for each pair, so that looking again says nothing twice.
[[gnu::cold]] inline bool is_news(word subject, word object) {
  const word key = (subject * arch::encoding_factor + object) | 1;
  for (std::atomic<word>& each : process().libraries->said) {
    word held = 0;
    if (each.compare_exchange_strong(held, key)) return true;
    if (held == key) return false;
  }
  return true;
}

// As a wrapper or --gate names it, loaded or not.
struct wanted_library {
  const char* name;
  const char* soname;
  bool is_linked;

  // Whether the user has asked for more than compart run does by default.
  [[nodiscard]] bool is_required() const {
    return is_linked || process().forbids_weakening || isolates(policy_of(name).kind) ||
           list_contains(gated_sonames(), os::file_name(soname));
  }
};

// `copy` tells one from another, and `function` is one that it has.
[[gnu::cold]] inline void report_copy(const wanted_library& library, const char* function, const char* path,
                                      word copy, const char* problem, const char* remedy) {
  if (policy_of(library.name).kind == backend_kind::none || is_exempt(function) ||
      is_exempt(os::file_name(path)))
    return;
  if (library.is_required()) {
    os::refuse_to_start(
        "calls to {}:{} would go round the gate: {} {}. {}, or name the function or the module in "
        "COMPART_ALLOW_UNGATED.",
        library.name, function, path, problem, remedy);
  }
  if (is_news(std::hash<std::string_view>{}(library.name), copy))
    os::say("a copy of {} is not gated, so it can read SAFE: {} {}.", library.name, path, problem);
}

// Of the module that holds the declaration.
[[gnu::cold]] inline void check_own_definition(const wrapped_function& function, const os::elf_module& self,
                                               const os::dynamic_symbols& exports) {
  const library& owner = *function.bound->owner;
  if (!owner.compartment.is_protected()) return;
  const char* name = function.site.function;
  const wanted_library wanted{owner.name, owner.soname, owner.is_linked};
  if (function.symbol() != function.gate()) {
    report_copy(wanted, name, self.path(), self.base(),
                "has a definition of its own, from a static or vendored copy",
                "Link the shared library instead");
  }
  const bool installed = owner.current.load()->slot_at(function.bound->index)->original != nullptr;
  if (installed && self.is_executable() && exports.exported_function(name) == nullptr) {
    report_copy(wanted, name, self.path(), self.base(), "does not export the gate to modules that it loads",
                "Keep the library on the link line with --no-as-needed, hide none of its names");
  }
}

// Of any other module.
[[gnu::cold]] inline void check_for_copy(const library& owner, const os::dynamic_symbols& symbols) {
  const os::elf_module& module = symbols.module();
  if (!owner.compartment.is_protected() || page_of(module) != nullptr) return;
  if (!owner.is_linked && symbols.soname() != os::file_name(owner.soname) &&
      is_gated_by_option(symbols.soname()))
    return;
  const wanted_library wanted{owner.name, owner.soname, owner.is_linked};
  for (const slot& each : owner.current.load()->slots) {
    if (symbols.exported_function(each.name) != nullptr)
      report_copy(wanted, each.name, module.path(), module.base(), "has a definition of its own",
                  "Link it to the shared library");
  }
  if (owner.is_linked &&
      (symbols.soname() == os::file_name(owner.soname) ||
       is_copy_in_wheel(symbols.soname(), os::file_name(owner.soname))) &&
      !owner.is_described)
    report_copy(wanted, "*", module.path(), module.base(), "is a second copy of the library",
                "Load only one");
}

// dlmopen gives a library a C library of its own, to which nothing of ours is known.
[[gnu::cold]] inline void check_other_namespace(const link_map* member, const wanted_library& wanted) {
  while (member->l_prev != nullptr) member = member->l_prev;
  for (; member != nullptr; member = member->l_next) {
    const std::string_view soname = os::soname_in(*member);
    if (soname == os::file_name(wanted.soname) || is_copy_in_wheel(soname, os::file_name(wanted.soname)))
      report_copy(wanted, "*", member->l_name, member->l_addr, "was loaded by dlmopen",
                  "Load it with dlopen");
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
