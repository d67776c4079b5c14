#pragma once

// What makes wrappers a preload library. compart_add_preload includes it.

#include <compart/start/bind.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// liblzma does not count while only our libunwind needs it.
[[gnu::cold]] inline bool is_loaded(const library_declaration& declared) {
  if (declared.soname == nullptr) return true;
  const std::string_view soname = os::file_name(declared.soname);
  bool found = false, serves_unwinder = false, serves_others = false;
  os::for_each_module([&](const os::elf_module& module) {
    const os::dynamic_symbols symbols{module};
    found |= symbols.soname() == soname;
    if (symbols.needs(soname)) (is_unwinder(symbols) ? serves_unwinder : serves_others) = true;
  });
  return found && (serves_others || !serves_unwinder);
}

[[gnu::cold]] inline bool is_named(const library_declaration& declared, const char* wanted) {
  return same_name(declared.name, wanted) ||
         (declared.soname != nullptr && os::file_name(declared.soname) == wanted) ||
         is_described(declared, wanted);
}

// Visits the module's imports that lead to one of our gates, or will when they are first called.
template <class Visit>
void for_each_import_of_gate(const os::elf_module& module, Visit visit) {
  const os::dynamic_symbols gates{os::module_containing(&compart_module)};
  os::dynamic_symbols{module}.for_each_import([&](const os::dynamic_symbols::import& imported) {
    const Elf64_Sym* symbol = gates.exported_function(imported.name);
    if (symbol == nullptr) return;
    const word gate = gates.address_for(*symbol);
    const bool is_unbound =
        arch::may_be_lazy(*imported.relocation) && module.extent().contains(imported.target());
    const auto is_it = [&, hash = os::symbol_hash(imported.name)](const listed_function& each) {
      return each.hash == hash && std::strcmp(each.name, imported.name) == 0;
    };
    if ((is_unbound || imported.target() == gate) && std::ranges::any_of(functions_of_module(), is_it))
      visit(imported, gate);
  });
}

[[gnu::cold]] inline bool imports_gates(const os::elf_module& module) {
  bool found = false;
  if (page_of(module) == nullptr && !is_loaded_by_compart(module))
    for_each_import_of_gate(module, [&](const auto&, word) { found = true; });
  return found;
}

// To what the loader would have chosen without us. Where that is a wrapped library, it is the gate again.
[[gnu::cold]] inline void give_back_imports(const os::elf_module& module, void* handle) {
  for_each_import_of_gate(module, [&](const os::dynamic_symbols::import& imported, word gate) {
    if (address_of(dlsym(RTLD_DEFAULT, imported.name)) != gate) return;
    void* usual = dlsym(RTLD_NEXT, imported.name);
    if (usual == nullptr) usual = dlsym(handle, imported.name);
    const os::locked lock{process().libraries->mutex};
    if (usual != nullptr) os::module_writer{module}.store(imported.slot, address_of(usual));
  });
}

// Whether it has a function with the name of one of our gates, without being that gate's library.
[[gnu::cold]] inline bool check_namesakes(const os::elf_module& module) {
  if (page_of(module) != nullptr || is_loaded_by_compart(module)) return false;
  const os::dynamic_symbols symbols{module};
  bool found = false;
  for (const listed_function& each : functions_of_module()) {
    const library_declaration& declared = *each.declared_in;
    if (!symbols.may_export(each.hash) || declared.soname == nullptr ||
        symbols.exported_function(each.name) == nullptr)
      continue;
    const compartment* home = *declared.home;
    if (home != nullptr ? home->code.begin == module.extent().begin
                        : symbols.soname() == os::file_name(declared.soname))
      continue;
    found = true;
    if (symbols.soname() != os::file_name(declared.soname) && is_gated_by_option(symbols.soname())) continue;
    report_copy({declared.name, declared.soname, false}, each.name, module.path(), module.base(),
                "has a definition of its own", "Use a build that is linked to the shared library");
  }
  return found;
}

// Our gates come first, so they take calls that were meant for another module's function of the same name: a
// vendored copy of the library, or something else altogether.
[[gnu::cold]] inline void give_way_to_namesakes() {
  bool has_namesakes = false;
  os::for_each_module([&](const os::elf_module& module) { has_namesakes |= check_namesakes(module); });
  if (has_namesakes) os::for_each_module_unlocked(imports_gates, give_back_imports);
}

// A report must not bind a library, or call one in a helper.
[[gnu::cold]] inline void keep_unwinder_off_gates() {
  const os::locked lock{process().libraries->mutex};
  os::for_each_module([](const os::elf_module& unwinder) {
    const os::dynamic_symbols needs{unwinder};
    if (!is_unwinder(needs) || !os::is_relocated(unwinder)) return;
    os::module_writer writer{unwinder};
    os::for_each_module([&](const os::elf_module& library) {
      if (!needs.needs(os::dynamic_symbols{library}.soname()) ||
          is_under_compart(os::dynamic_symbols{library}.soname()))
        return;
      for_each_import_of_gate(unwinder, [&](const os::dynamic_symbols::import& imported, word) {
        if (void* own = function_in(library, imported.name)) writer.store(imported.slot, address_of(own));
      });
    });
  });
}

template <class Choice>
[[gnu::cold]] void bind_what_is_loaded(Choice is_wanted_too) {
  start();
  const looking_at_modules ours;
  bind_libraries([&](const library_declaration& each) { return is_wanted_too(each) || is_loaded(each); });
  keep_unwinder_off_gates();
  give_way_to_namesakes();
}

[[gnu::cold]] inline void bind_module(const library_declaration* called) {
  // Each file's constructor comes here.
  static constinit std::atomic<bool> has_started;
  if (has_started.exchange(true) && called == nullptr) return;
  bind_what_is_loaded([&](const library_declaration& each) { return &each == called; });
}

extern "C" [[gnu::used, gnu::visibility("default")]] inline void compart_catch_up(const char* wanted) {
  bind_what_is_loaded([&](const library_declaration& each) {
    return wanted != nullptr && is_named(each, wanted) &&
           dlopen(each.soname, RTLD_NOW | RTLD_NODELETE) != nullptr;
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop
