#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <compart/describe/patch_format.hpp>
#include <cstdio>
#include <cstring>
#include <new>

#include "host.hpp"

namespace compart::detail::host {
namespace {

void* pointer(word value) { return reinterpret_cast<void*>(value); }
const char* text(word value) { return reinterpret_cast<const char*>(value); }
word number(const void* value) { return reinterpret_cast<word>(value); }

word receive_descriptor() {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
  int received = -1;
  if (recvmsg(wire::descriptors::control, &header, MSG_DONTWAIT) == 1 && CMSG_FIRSTHDR(&header) != nullptr)
    std::memcpy(&received, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof received);
  return static_cast<word>(received);
}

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

word start_worker(word index, std::size_t stack_size) {
  stack_size_of_channel[index] = stack_size;
  void* place = std::malloc(sizeof(worker));
  return static_cast<word>(
      place != nullptr ? start_thread_for(*new (place) worker{shared->channels[index]}, stack_size) : ENOMEM);
}

word load(const char* path) {
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) rebind_imports(map_of(handle));
  return number(handle);
}

word result_of(wire::service asked, word a, word b, word c) {
  using enum wire::service;
  switch (asked) {
    case copy:
      if (shared->is_checked) stop_watching(a, c), stop_watching(b, c);
      copy_unchecked(pointer(a), pointer(b), c);
      return 0;
    case inspect: host::inspect(pointer(a), b); return 0;
    case reallocate: return number(std::realloc(pointer(a), b));
    case release: std::free(pointer(a)); return 0;
    case open_pages: return static_cast<word>(mprotect(pointer(a), b, PROT_READ | PROT_WRITE));
    case receive_descriptor: return host::receive_descriptor();
    case close_descriptor: return static_cast<word>(close(static_cast<int>(a)));
    case open_stream: return host::open_stream(a);
    case close_stream: return static_cast<word>(std::fclose(static_cast<std::FILE*>(pointer(a))));
    case load: return host::load(text(a));
    case load_error: return number(dlerror());
    case unload: return static_cast<word>(dlclose(pointer(a)));
    case find: return own_symbol(pointer(a), text(b));
    case base_of: return map_of(pointer(a)).l_addr;
    case connect_patch: return host::connect_patch(pointer(a), pointer(b));
    case store: __atomic_store_n(static_cast<word*>(pointer(a)), b, __ATOMIC_RELEASE); return 0;
    case start_worker: return host::start_worker(a, b);
    case renew_worker: break;
    case interrupt:
      return static_cast<word>(thread_of_channel[a] != 0 &&
                               tgkill(getpid(), thread_of_channel[a], wire::interrupt_signal) == 0);
    case try_forbidden_call: return static_cast<word>(socket(AF_UNIX, SOCK_STREAM, 0));
    case set_page_rights: return host::set_page_rights(static_cast<wire::page_order*>(pointer(a)), b);
  }
  give_up("it was asked for a service that it does not have");
}

}  // namespace

void do_service(wire::message& request) {
  request.values[0] = result_of(static_cast<wire::service>(request.subject), request.values[0],
                                request.values[1], request.values[2]);
}

}  // namespace compart::detail::host
