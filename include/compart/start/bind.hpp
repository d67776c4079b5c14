#pragma once

#include <dlfcn.h>

#include <cstring>
#include <span>

#include <compart/gate/short_cut.hpp>
#include <compart/os/deferred_relocations.hpp>
#include <compart/shared.hpp>
#include <compart/shims/library_imports.hpp>
#include <compart/start/hardening.hpp>
#include <compart/start/remote_start.hpp>
#include <compart/start/watchers.hpp>
#include <compart/table/registry.hpp>

// Connects the functions that this module wraps with their libraries.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline os::elf_module load_library(const library_declaration& declared) {
  const shared_scope for_constructors;
  void* handle = dlopen(declared.soname, RTLD_NOW | RTLD_NODELETE);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0) {
    os::refuse_to_start(
        "cannot load {}: {}. Install it, or give COMPART_LIBRARY its soname, such as libxml2.so.2.",
        declared.name, dlerror());
  }
  return os::module_containing(map->l_ld);
}

[[noreturn, gnu::cold]] inline void refuse_isolation(const library_declaration& declared,
                                                     const os::line& problem) {
  os::refuse_to_start("{} is set to run in {}, but {}.", declared.name,
                      place_of(policy_of(declared.name).kind), problem.c_str());
}

// Nobody has said who frees what such a function returns.
[[gnu::cold]] inline bool has_undescribed_import(const library_declaration& declared,
                                                 const os::dynamic_symbols& exports) {
  bool found = false;
  os::for_each_module([&](const os::elf_module& user) {
    for_each_undescribed_import(
        exports, user, [&](const char* name) { return found || is_described(declared, name); },
        [&](const char*) { found = true; });
  });
  return found;
}

[[gnu::cold]] inline backend_kind backend_for(const library_declaration& declared) {
  const policy chosen = policy_of(declared.name);
  if (declared.soname == nullptr) return backend_kind::none;
  if (is_described(declared)) return chosen.kind;
  if (isolates(chosen.kind_by_name)) {
    os::refuse_to_start(
        "{} has no descriptions, and the {} back end cannot work without them. Add pkey or mprotect to "
        "the list of back ends, or set {}.",
        declared.name, name_of(chosen.kind_by_name),
        library_options::variable_for(without_wheels_hash(declared.name), "BACKEND").c_str());
  }
  return chosen.kind_by_name;
}

[[gnu::cold]] inline void check_can_be_gated(const os::dynamic_symbols& exports) {
  if (is_under_compart(exports.soname()) || exports.exported_function("malloc") != nullptr)
    os::refuse_to_start("{} cannot be gated, since the gate itself runs on it.", exports.soname());
}

// Needs the registry's mutex. The application's own functions have no code apart, and no lock.
[[gnu::cold]] inline library& register_library(const library_declaration& declared, address_range code) {
  library_registry& registry = *process().libraries;
  if (library* known = library_at(code)) return *known;
  const os::dynamic_symbols exports{os::module_containing(code.data())};
  const bool is_whole = code.size != 0 && !is_described(declared);
  if (is_whole) check_can_be_gated(exports);
  compartment compartment{
      backend_for(declared),
      policy_of(declared.name).on_violation,
      registry.first != nullptr ? registry.first->compartment.index + 1 : 0,
      code,
      declared.shares_malloc || is_whole ||
          (code.size != 0 && !declared.keeps_own_heap && has_undescribed_import(declared, exports)),
      nullptr,
      nullptr,
      ++registry.copies_made};
  if (compartment.index == most_libraries)
    os::refuse_to_start("more than {} libraries are wrapped.", most_libraries);
  if (isolates(compartment.kind)) {
    os::line problem;
    compartment.remote = registry.remote.load()->make_copy(
        {compartment.kind, declared.name, declared.system_calls, code}, problem);
    if (compartment.remote == nullptr) refuse_isolation(declared, problem);
  }
  compartment.backend =
      compartment.remote != nullptr ? &compartment.remote->runner() : &local_backend_for(compartment.kind);
  if (is_whole && compartment.is_protected()) exports.rebind({{"pthread_create", create_thread}});
  if (!is_whole && code.size != 0) rebind_imports(compartment, exports);

  auto* first_copy = make_private<library_copy>();
  first_copy->compartment = compartment;
  const address_range page = os::map_guarded(sizeof(library));
  registry.first = new (page.data()) library{nullptr,
                                             declared.name,
                                             declared.soname,
                                             declared.version_function,
                                             declared.system_calls,
                                             compartment,
                                             first_copy,
                                             make_private<setting_log>(),
                                             registry.first};
  os::must_protect(page, PROT_READ);
  return *registry.first;
}

// Returns the index of the function's slot, which another module may have added.
[[gnu::cold]] inline std::size_t find_or_add_slot(table_draft& draft, const library& owner,
                                                  const wrapped_function& function) {
  const char* name = function.site.function;
  for (const slot& each : draft.slots()) {
    if (std::strcmp(each.name, name) == 0) return static_cast<std::size_t>(&each - draft.slots().data());
  }
  const auto target_in = [&](const compartment& compartment) {
    if (compartment.remote != nullptr) return compartment.remote->library_code().function(name);
    return owner.soname != nullptr ? function_in(os::module_containing(compartment.code.data()), name)
                                   : bytes_at(function.symbol());
  };
  slot& added = draft.add({nullptr,
                           nullptr,
                           target_in(owner.compartment),
                           function.gate(),
                           name,
                           &function.type,
                           nullptr,
                           {},
                           {}});
  for (destination& each : added.destinations) each.target = target_in(each.copy->compartment);
  added.chooses_copy = router_of(added);
  return draft.slots().size() - 1;
}

// Returns whether no module had bound it before.
[[gnu::cold]] inline bool bind_library(const library_declaration& declared) {
  const address_range code = declared.soname != nullptr ? load_library(declared).extent() : address_range{};
  if (os::line problem;
      isolates(backend_for(declared)) && start_remote_services(backend_for(declared), problem) == nullptr)
    refuse_isolation(declared, problem);
  const auto is_wanted = [&](const listed_function& each) {
    return each.declared_in == &declared && each.function->bound->owner == nullptr;
  };

  const os::locked lock{process().libraries->mutex};
  const auto functions = functions_of_module();
  for (const listed_function& each : functions) {
    if (each.declared_in == &declared) os::finish_relocating(each.function);
  }
  library& owner = register_library(declared, code);
  const bool is_new = owner.current == nullptr;
  const bool gains_descriptions = !is_new && !owner.is_described && is_described(declared);
  if (gains_descriptions && code.size != 0)
    bind_to_itself(os::dynamic_symbols{os::module_containing(code.data())});
  const os::read_only_data_opened writable;
  *declared.home = &owner.compartment;
  table_draft draft{owner,
                    static_cast<std::size_t>(std::count_if(functions.begin(), functions.end(), is_wanted))};
  // Only the whole path brings settings to another copy.
  bool has_settings = false;
  for (const listed_function& each : functions) {
    if (is_wanted(each)) each.function->bound->index = find_or_add_slot(draft, owner, *each.function);
    has_settings |= each.declared_in == &declared && each.function->type.sets != setting_scope::none;
  }
  draft.publish();
  for (const listed_function& each : functions) {
    if (!is_wanted(each)) continue;
    binding& bound = *each.function->bound;
    bound.function = each.function;
    bound.slot_offset = table::offset_of(bound.index);
    bound.counter_offset = offsetof(level, counters) + owner.compartment.index * sizeof(library_counters);
    bound.owner = &owner;
    bound.cross = has_settings ? nullptr : crossing_for(owner.compartment, each.function->type);
  }
  gate_exports(owner, !is_preload);
  return is_new;
}

[[gnu::cold]] inline void check_own_definitions() {
  const os::elf_module self = os::module_containing(&compart_module);
  const os::dynamic_symbols own_exports{self};
  const os::locked lock{process().libraries->mutex};
  for (const listed_function& each : functions_of_module()) {
    if (*each.declared_in->home != nullptr && each.function->bound->owner != nullptr)
      check_own_definition(*each.function, self, own_exports);
  }
}

// For a module that is about to bind a library.
[[gnu::cold]] inline void prepare_to_bind() {
  find_pthread_create();
  // The tables will point into this module.
  os::module_containing(&compart_module).pin();
  watch_c_library();
}

// Binds the libraries that `is_wanted`. It may run twice, or within itself from a library's constructor, so
// each step can be repeated.
template <class Choice>
[[gnu::cold]] void bind_libraries(Choice is_wanted) {
  const looking_at_modules ours;
  prepare_to_bind();
  for (const library_declaration* each : libraries_of(compart_module)) {
    // The application's own functions are declared for every program.
    if (*each->home != nullptr || (each->soname == nullptr && !is_described(*each)) || !is_wanted(*each))
      continue;
    if (bind_library(*each)) harden_if_set(each->name);
  }
  check_own_definitions();
  check_coverage();
}

#ifdef COMPART_DETAIL_PRELOAD
// <compart/run/preload.hpp> defines it.
inline void bind_module(const library_declaration* called = nullptr);
#else
inline constinit std::atomic<bool> module_is_bound;

[[gnu::cold, gnu::noinline]] inline void bind_module(const library_declaration* /*called*/ = nullptr) {
  start();
  if (module_is_bound || libraries_of(compart_module).empty()) return;
  bind_libraries([](const library_declaration&) { return true; });
  module_is_bound = true;
}
#endif

[[gnu::cold, gnu::noinline]] inline void bind_for_call_of(const wrapped_function& function) {
  for (const listed_function& each : functions_of_module()) {
    if (each.function == &function) return bind_module(each.declared_in);
  }
}

inline library& library_of(const wrapped_function& function) {
  if (os::awaits_relocation(function.bound) ||
      function.bound->owner.load(std::memory_order_acquire) == nullptr)
    bind_for_call_of(function);
  return *function.bound->owner.load(std::memory_order_acquire);
}

[[gnu::constructor(101)]] static void bind_with_module() {
  if (!is_patch_file()) bind_module();
}

}  // namespace compart::detail
#pragma GCC visibility pop
