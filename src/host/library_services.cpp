#include <dlfcn.h>

#include <compart/describe/patch_format.hpp>
#include <cstdio>

#include "library_side.hpp"
#include "redirect/code_writing.hpp"

namespace compart::detail::host {
namespace {

void* pointer(word value) { return reinterpret_cast<void*>(value); }
const char* text(word value) { return reinterpret_cast<const char*>(value); }
word number(const void* value) { return reinterpret_cast<word>(value); }

// Unbuffered, so that the application's stream is read no further than the library asks.
word open_stream(word descriptor) {
  std::FILE* stream = fdopen(static_cast<int>(descriptor), "r+");
  if (stream != nullptr) (void)std::setvbuf(stream, nullptr, _IONBF, 0);
  return number(stream);
}

const link_map& map_of(void* handle) {
  link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &map);
  return *map;
}

// Not one of its dependencies'.
word own_symbol(void* handle, const char* name) {
  void* found = dlsym(handle, name);
  Dl_info unused{};
  void* owner = nullptr;
  return found != nullptr && dladdr1(found, &unused, &owner, RTLD_DL_LINKMAP) != 0 && owner == &map_of(handle)
             ? number(found)
             : 0;
}

// A patch's calls go to the library, or to one that it depends on.
word connect_patch(void* patch, void* library) {
  const word exported = own_symbol(patch, "compart_patch_services");
  if (exported == 0) return 0;
  patch_services& services = **static_cast<patch_services**>(pointer(exported));
  services = {[](void* handle, const char*, const char* function) { return dlsym(handle, function); },
              library, false};
  return number(&services.retired);
}

word load(const char* path) {
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) rebind_imports(map_of(handle));
  return number(handle);
}

}  // namespace

word serve_library(wire::service asked, word a, word b) {
  using enum wire::service;
  switch (asked) {
    case reallocate: return number(std::realloc(pointer(a), b));
    case release: std::free(pointer(a)); return 0;
    case close_descriptor: return static_cast<word>(close(static_cast<int>(a)));
    case open_stream: return host::open_stream(a);
    case close_stream: return static_cast<word>(std::fclose(static_cast<std::FILE*>(pointer(a))));
    case load: return host::load(text(a));
    case load_error: return number(dlerror());
    case unload: return static_cast<word>(dlclose(pointer(a)));
    case find: return own_symbol(pointer(a), text(b));
    case base_of: return map_of(pointer(a)).l_addr;
    case connect_patch: return host::connect_patch(pointer(a), pointer(b));
    case find_room: return find_room_near(*static_cast<const address_range*>(pointer(a)), b);
    case map_code: {
      const address_range code = *static_cast<const address_range*>(pointer(b));
      return detail::map_code(a, {text(code.begin), code.size}) ? 1 : 0;
    }
    case store: __atomic_store_n(static_cast<word*>(pointer(a)), b, __ATOMIC_RELEASE); return 0;
    default: give_up("it was asked for a service that it does not have");
  }
}

}  // namespace compart::detail::host
