#pragma once

// What makes wrappers a preload library. compart_add_preload includes it.

#include <compart/start/preloads.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline bool is_loaded(const library_declaration& declared) {
  bool found = declared.soname == nullptr;
  os::for_each_module([&](const os::elf_module& module) {
    found = found || os::dynamic_symbols{module}.soname() == os::file_name(declared.soname);
  });
  return found;
}

[[gnu::cold]] inline bool is_named(const library_declaration& declared, const char* wanted) {
  return same_name(declared.name, wanted) ||
         (declared.soname != nullptr && os::file_name(declared.soname) == wanted) ||
         std::ranges::any_of(functions_of_module(), [&](const wrapped_function* each) {
           return each->declared_in == &declared && std::strcmp(each->site.function, wanted) == 0;
         });
}

// Our gates come first, so they take calls that were meant for another module's function of the same name: a
// vendored copy of the library, or something else altogether.
[[gnu::cold]] inline void check_namesakes(const os::elf_module& module) {
  if (page_of(module) != nullptr || is_patch(module) ||
      process().loaded_code->containing(module.extent().begin) != nullptr)
    return;
  const os::dynamic_symbols symbols{module};
  for (const wrapped_function* each : functions_of_module()) {
    const char* name = each->site.function;
    if (symbols.exported_function(name) == nullptr ||
        symbols.soname() == os::file_name(each->declared_in->soname))
      continue;
    if (policy_of(each->site.library).kind != backend_kind::none)
      refuse_ungated(each->site.library, name, module, "has a definition of its own",
                     "Use a build that is linked to the shared library");
    os::for_each_module([&](const os::elf_module& user) {
      if (user.base() != module.base() && each->bound->owner != nullptr) return;
      const os::dynamic_symbols imports{user};
      imports.for_each_import([&](const os::dynamic_symbols::import& imported) {
        if (std::strcmp(imported.name, name) == 0)
          imports.rebind(imported, address_of(function_in(module, name)));
      });
    });
  }
}

template <class Choice>
[[gnu::cold]] void bind_what_is_loaded(Choice is_wanted_too) {
  start();
  bind_libraries([&](const library_declaration& each) { return is_wanted_too(each) || is_loaded(each); });
  const key_opened open;
  os::for_each_module(check_namesakes);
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
