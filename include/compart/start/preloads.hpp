#pragma once

#include <compart/start/start.hpp>

// Preload libraries bind a library only once the program has it, so they are told when that may have changed.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Calls compart_catch_up in each module that has one. `wanted` is null, or a library's name, its soname or
// one of its functions: that library is then loaded if it can be.
[[gnu::cold]] inline void tell_preloads(const char* wanted) {
  for (std::size_t told = 0;; ++told) {
    // One at a time, since they may not run under the loader's lock.
    void* next = nullptr;
    std::size_t seen = 0;
    os::for_each_module([&](const os::elf_module& module) {
      void* found = is_patch(module) ? nullptr : function_in(module, "compart_catch_up");
      if (found != nullptr && seen++ == told) next = found;
    });
    if (next == nullptr) return;
    reinterpret_cast<void (*)(const char*)>(next)(wanted);
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
