#pragma once

#include <dlfcn.h>

#include <atomic>

#include <compart/fault/signal_chain.hpp>
#include <compart/os/dynamic_symbols.hpp>

// How compart takes the place of a function of the C library.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Null if the module lacks it.
[[gnu::cold]] inline void* function_in(const os::elf_module& module, const char* name) {
  const os::dynamic_symbols symbols{module};
  const Elf64_Sym* symbol = symbols.exported_function(name);
  return symbol != nullptr ? bytes_at(symbols.address_for(*symbol)) : nullptr;
}

[[gnu::cold]] inline void* function_in_libc(const char* name) {
  return function_in(os::module_containing(reinterpret_cast<void*>(&__sigaction)), name);
}

// The C library comes before us when it is itself the program.
[[gnu::cold, gnu::noinline]] inline void* find_next_definition(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  return found != nullptr ? found : function_in_libc(name);
}

template <class Function>
Function* next_definition(checked<void*>& known, const char* name) {
  if (known == nullptr) known = find_next_definition(name);
  return reinterpret_cast<Function*>(static_cast<void*>(known));
}

}  // namespace compart::detail
#pragma GCC visibility pop

// clang links AddressSanitizer into the executable, where its weak definitions would come before ours.
#if defined(__clang__) && defined(__has_feature)
#if __has_feature(address_sanitizer)
#define COMPART_DETAIL_INTERPOSE(name, definition) COMPART_DETAIL_STRONG_ALIAS(name, definition);
#endif
#endif
#ifndef COMPART_DETAIL_INTERPOSE
#define COMPART_DETAIL_INTERPOSE(name, definition) COMPART_DETAIL_EXPORT(name, definition);
#endif
