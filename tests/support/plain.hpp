#pragma once

// A library's own function, past the gate: what the tests and benchmarks compare with.

#include <dlfcn.h>

#include <compart/shims/interpose.hpp>
#include <stdexcept>

namespace support {

// dlsym would give the gate.
inline void* own_function(const char* soname, const char* name) {
  link_map* library = nullptr;
  void* handle = dlopen(soname, RTLD_NOW);
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0) return nullptr;
  return compart::detail::function_in(compart::detail::os::module_containing(library->l_ld), name);
}

template <auto Function>
decltype(Function) plain(const char* soname, const char* name) {
  static void* const found = own_function(soname, name);
  if (found == nullptr || found == reinterpret_cast<void*>(Function)) {
    throw std::logic_error{"the plain function is missing, or is the gate"};
  }
  return reinterpret_cast<decltype(Function)>(found);
}

}  // namespace support

#define PLAIN_ZLIB(name) support::plain<&name>("libz.so.1", #name)
#define PLAIN_ZSTD(name) support::plain<&name>("libzstd.so.1", #name)
#define PLAIN_OR_WRAPPED(wrapped, soname, name) ((wrapped) ? &name : support::plain<&name>(soname, #name))
#define ZLIB(wrapped, name) ((wrapped) ? &name : PLAIN_ZLIB(name))
#define ZSTD(wrapped, name) ((wrapped) ? &name : PLAIN_ZSTD(name))
