#pragma once

#include <cstring>

#include <compart/gate/function.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/start/start.hpp>

// The check at start that nothing goes round the gate.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool is_exempt(const char* function, const os::elf_module& module) {
  return list_contains(process().allow_ungated, function) ||
         list_contains(process().allow_ungated, os::file_name(module.path()));
}

[[gnu::cold]] inline void refuse_ungated(const char* library_name, const char* function,
                                         const os::elf_module& module, const char* problem,
                                         const char* remedy) {
  if (is_exempt(function, module)) return;
  os::refuse_to_start(
      "calls to {}:{} would go round the gate: {} {}. {}, or name the function or the module in "
      "COMPART_ALLOW_UNGATED.",
      library_name, function, module.path(), problem, remedy);
}

// Of the module that holds the declaration.
[[gnu::cold]] inline void check_own_definition(const wrapped_function& function, const os::elf_module& self,
                                               const os::dynamic_symbols& exports) {
  const library& owner = *function.bound->owner;
  if (!owner.compartment.is_protected()) return;
  const char* name = function.site.function;
  if (function.symbol() != function.gate()) {
    refuse_ungated(owner.name, name, self, "has a definition of its own, from a static or vendored copy",
                   "Link the shared library instead");
  }
  const bool installed = owner.current.load()->slot_at(function.bound->index)->original != nullptr;
  if (installed && self.is_executable() && exports.exported_function(name) == nullptr) {
    refuse_ungated(owner.name, name, self, "does not export the gate to modules that it loads",
                   "Keep the library on the link line with --no-as-needed, hide none of its names");
  }
}

// Of any other module: it holds no copy of the library, and all that it imports from it leads to a gate.
[[gnu::cold]] inline void check_module(const library& owner, const os::dynamic_symbols& library_exports,
                                       const os::elf_module& module) {
  const std::span<const slot> slots = owner.current.load()->slots;
  const os::dynamic_symbols symbols{module};
  const bool has_gates = page_of(module) != nullptr;
  for (const slot& each : slots) {
    if (!has_gates && symbols.exported_function(each.name) != nullptr) {
      refuse_ungated(owner.name, each.name, module, "has a definition of its own",
                     "Link it to the shared library");
    }
  }
  symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
    if (imported.own_definition != 0 || library_exports.exported_function(imported.name) == nullptr) return;
    const auto wrapped = std::find_if(slots.begin(), slots.end(), [&](const slot& each) {
      return std::strcmp(each.name, imported.name) == 0;
    });
    if (wrapped == slots.end()) {
      refuse_ungated(owner.name, imported.name, module, "imports it, and the wrapper lacks it",
                     "Add a COMPART_WRAP line");
    } else if (!is_exempt(imported.name, module)) {
      // Needed where the gates are in a plug-in, which comes too late for the loader to choose them.
      symbols.rebind(imported, wrapped->gate);
    }
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop
