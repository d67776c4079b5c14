// A program cannot use a module that it has loaded without dlsym, so that is where compart learns of new
// modules. It also gives gates for the functions of a wrapped library.

#include <compart/start/preloads.hpp>
#include COMPART_DETAIL_LOOKUP_STUBS

#include "openssl.hpp"

namespace compart::detail {
namespace {

constinit checked<void*> real_lookups[2];
constinit std::atomic<std::uint64_t> modules_seen;

void* real_lookup(bool has_version) {
  checked<void*>& known = real_lookups[has_version ? 1 : 0];
  if (known == nullptr)
    known = function_in(os::module_containing(reinterpret_cast<void*>(&__sigaction)),
                        has_version ? "dlvsym" : "dlsym");
  return known;
}

// `found` is what the loader answered.
void* gate_for(void* found, const char* name) {
  const key_opened open;
  const os::locked lock{process().libraries->mutex};
  for (const library* owner = process().libraries->first; owner != nullptr; owner = owner->next) {
    if (!owner->compartment.code.contains(found)) continue;
    for (const slot& each : owner->current.load()->slots) {
      if (std::strcmp(each.name, name) == 0) return bytes_at(each.gate);
    }
  }
  return found;
}

void check_wrapped(const char* name, const os::elf_module& caller) {
  const key_opened open;
  for (const library* owner = process().libraries->first; owner != nullptr; owner = owner->next) {
    if (!owner->compartment.is_protected() ||
        function_in(os::module_containing(owner->compartment.code.data()), name) == nullptr)
      continue;
    const os::locked lock{process().libraries->mutex};
    if (std::ranges::none_of(owner->current.load()->slots,
                             [&](const slot& each) { return std::strcmp(each.name, name) == 0; }))
      refuse_ungated(owner->name, name, caller, "looks it up, and the wrapper lacks it",
                     "Add a COMPART_WRAP line");
  }
}

void* gated_dlsym(void* handle, const char* name) {
  return gate_for(reinterpret_cast<decltype(&dlsym)>(real_lookup(false))(handle, name), name);
}

void* gated_dlvsym(void* handle, const char* name, const char* version) {
  return gate_for(reinterpret_cast<decltype(&dlvsym)>(real_lookup(true))(handle, name, version), name);
}

// compart asks for the real functions, and may hold its mutexes meanwhile.
bool is_our_lookup(const os::elf_module& caller) { return is_patch(caller) || page_of(caller) != nullptr; }

}  // namespace

extern "C" [[gnu::used]] void* compart_choose_lookup(void* handle, const char* name, bool has_version,
                                                     const void* return_address) {
  void* const real = real_lookup(has_version);
  // Allocators use RTLD_NEXT before anything else works.
  if (handle == RTLD_NEXT) return real;
  const os::errno_keeper keeper;
  const os::elf_module caller = os::module_containing(return_address);
  if (!compart_module.started || is_our_lookup(caller) || inside_library()) return real;
  if (const std::uint64_t loaded = os::modules_ever_loaded(); modules_seen != loaded) {
    tell_preloads(nullptr);
    keep_loaded_openssl_in_safe();
    modules_seen = loaded;
  }
  check_wrapped(name, caller);
  // With no handle the gates come first by themselves.
  if (handle == RTLD_DEFAULT) return real;
  return has_version ? reinterpret_cast<void*>(gated_dlvsym) : reinterpret_cast<void*>(gated_dlsym);
}

}  // namespace compart::detail
