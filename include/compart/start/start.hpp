#pragma once

#include <pthread.h>

#include <cstring>

#include <compart/describe/patch_format.hpp>
#include <compart/fault/handler.hpp>
#include <compart/handles/record.hpp>
#include <compart/heap/allocator.hpp>
#include <compart/heap/library_heap.hpp>
#include <compart/lock/fork.hpp>
#include <compart/marshal/callback_registry.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/os/namesakes.hpp>
#include <compart/runtime/levels.hpp>
#include <compart/runtime/loaded_code.hpp>
#include <compart/runtime/options.hpp>
#include <compart/runtime/process.hpp>
#include <compart/shims/exports.hpp>
#include <compart/start/configure.hpp>
#include <compart/table/registry.hpp>

// Makes the process's one runtime, or joins it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

#ifdef COMPART_DETAIL_PRELOAD
inline constexpr bool is_preload = true;
#else
inline constexpr bool is_preload = false;
#endif

[[gnu::cold]] inline void on_thread_exit(void* /*unused*/) {
  // A thread may end in a callback of a call by name.
  if (this_thread().library == inside::call) unlock();
  const key_opened open;
  release_levels();
  release_cache();
  this_thread().attached = false;
}

// From lock_rank::callbacks on.
[[gnu::cold, gnu::noinline]] inline void for_each_inner_mutex(void (ordered_mutex::*action)()) {
  const process_state& state = process();
  (state.callbacks->mutex.*action)();
  for (handle_registry* registry : {state.handles, state.routes}) {
    for (handle_registry::stripe& stripe : registry->stripes) (stripe.mutex.*action)();
  }
  (state.violations->hook.mutex.*action)();
  state.library_blocks->for_each_mutex(action);
  (state.heap->mutex.*action)();
  (state.pages->mutex.*action)();
  (state.threads->mutex.*action)();
  (state.memory->mutex.*action)();
}

inline ordered_mutex& mutex_of_repairs() { return process().libraries->repairs_mutex; }
inline ordered_mutex& mutex_of_libraries() { return process().libraries->mutex; }

[[gnu::cold]] inline void prepare_runtime_for_forks() {
  hold_across_forks<lock_rank::repairs, mutex_of_repairs>();
  hold_across_forks<lock_rank::libraries, mutex_of_libraries>();
  process().forks->add({lock_rank::callbacks, [] { for_each_inner_mutex(&ordered_mutex::lock); },
                        [] { for_each_inner_mutex(&ordered_mutex::unlock); },
                        [] {
                          forget_other_threads();
                          process().pages->reset_after_fork();
                          for_each_inner_mutex(&ordered_mutex::unlock);
                        }});
  follow_forks();
}

[[gnu::cold]] inline void create_runtime(const settings& code) {
  process_state& state = compart_module.process;
  state.log_format = log_format_asked_for();
  if (arch::shadow_stack_pointer() != 0) {
    os::refuse_to_start(
        "this process has a shadow stack (CET), which would end it at the gate. Start it with "
        "GLIBC_TUNABLES=glibc.cpu.x86_shstk=off.");
  }
  apply_settings(state, code);
  state.anchor.thread_slot = reinterpret_cast<std::byte*>(&own_thread_slot) - arch::thread_pointer();
  if (const int error = pthread_key_create(&state.thread_exit, on_thread_exit); error != 0) {
    os::refuse_to_start("pthread_key_create failed ({}).", os::error_name(error));
  }
  state.memory = new (map_private(sizeof(private_memory)).data()) private_memory;
  state.forks = make_private<fork_sequence>();
  state.pages = make_private<page_lock>();
  state.heap = make_private<safe_heap>();
  state.library_blocks = make_private<library_heap>();
  state.violations = make_private<violation_log>();
  state.threads = make_private<thread_list>();
  state.handles = make_private<handle_registry>();
  state.routes = make_private<handle_registry>();
  state.callbacks = make_private<callback_registry>();
  state.libraries = make_private<library_registry>();
  state.loaded_code = make_private<loaded_code_registry>();
  place_safe(state);
  prepare_runtime_for_forks();
  if (protects_any_library()) {
    state.signals = make_private<signal_chain>();
    take_over_signals(on_fault, on_other_signal);
  }
}

[[gnu::cold]] inline void create_or_join_runtime() {
  if (compart_module.started) return;
  const module_page* running = nullptr;
  const settings* code = nullptr;
  os::for_each_module([&](const os::elf_module& module) {
    const module_page* page = page_of(module);
    if (page == nullptr) return;
    if (page->started) running = page;
    if (code == nullptr) code = page->settings_in_code;
  });
  if (running != nullptr) {
    compart_module.process = running->process;
  } else {
    create_runtime(code != nullptr ? *code : settings{});
  }
  if (compart_module.settings_in_code != nullptr) require_settings_met(*compart_module.settings_in_code);
  os::chosen_log_format = process().log_format;
  compart_module.started = true;
  os::must_protect({address_of(&compart_module), sizeof compart_module}, PROT_READ);
}

// The sanitizer's own search would crash on SAFE if a library ends the process.
[[gnu::cold]] inline void search_for_leaks_if_locked() {
  if (!uses_keys() || !locked_by_gate(arch::read_key_rights())) return;
  const key_opened open;
  os::search_for_leaks();
}

inline bool owns_runtime() { return &this_thread() == &own_thread_slot; }

[[gnu::cold, gnu::noinline]] inline void start_now() {
  if (is_patch_file())
    os::die("a patch file cannot use the SAFE heap, or any part of compart but wrapped functions.");
  const os::errno_keeper keeper;
  const os::elf_module self = os::module_containing(&compart_module);
  os::avoid_namesakes_in_program(self);
  if (getauxval(AT_BASE) == 0 && find_next_definition("sigaction") == nullptr) {
    os::refuse_to_start(
        "this program is linked statically, so it has no libraries to wrap. Link it dynamically.");
  }
  resolve_signal_functions();
  next_immediate_exit = find_next_definition("_exit");
  next_definition<void>(next_prctl, "prctl");
  os::with_module_list_locked(create_or_join_runtime);
  if (!is_preload && !os::file_name(self.path()).starts_with("compart-") && uses_page_lock()) {
    const key_opened open;
    process().callbacks->program_uses_safe = true;
  }
  if (!owns_runtime()) return;
  // The handlers and every thread's slot belong to this module.
  self.pin();
  if (os::has_leak_sanitizer()) (void)std::atexit(search_for_leaks_if_locked);
  if (handles_faults() && !self.is_executable()) rebind_shims();
}

inline void start() {
  if (!compart_module.started.load(std::memory_order_acquire)) start_now();
}

// Earlier callers, such as the constructors of other libraries, start it themselves.
[[gnu::constructor(101)]] static void start_with_module() {
  if (!is_patch_file()) return start();
  if (os::module_containing(&compart_module).is_executable()) {
    os::refuse_to_start(
        "<compart/patch.hpp> belongs in a patch file, not in a program. Build that with compart_add_patch.");
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
