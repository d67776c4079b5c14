#pragma once

#include <compart/heap/library_heap.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/runtime/key.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constinit checked<void*> real_free;

inline void free_from_either_heap(void* block) {
  if (const key_opened open; process().library_blocks->release(address_of(block))) return;
  reinterpret_cast<void (*)(void*)>(static_cast<void*>(real_free))(block);
}

// For a program that has taken over blocks of a library's, which it may give to free(). Until then no program
// pays for this. Each call catches up with the modules that have been loaded.
[[gnu::cold, gnu::noinline]] inline void let_application_free_library_blocks() {
  static constinit std::atomic<std::uint64_t> modules_seen;
  if (modules_seen == os::modules_ever_loaded()) return;
  const std::uint64_t modules = os::modules_ever_loaded();
  real_free = os::first_definition("free");
  os::for_each_module([](const os::elf_module& module) {
    const os::dynamic_symbols symbols{module};
    symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
      // Bound to the real one, or not bound yet. A wrapped library has one of its own.
      const bool is_usual =
          imported.target() == address_of(real_free) || module.extent().contains(imported.target());
      if (!imported.is_own && is_usual && std::strcmp(imported.name, "free") == 0)
        symbols.rebind(imported, reinterpret_cast<word>(free_from_either_heap));
    });
  });
  modules_seen = modules;
}

}  // namespace compart::detail
#pragma GCC visibility pop
