// The helper's own code is never instrumented, so it tells a variant's sanitizer what that cannot see.

#include <dlfcn.h>
#include <sys/prctl.h>

#include "host.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers' names
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __sanitizer_set_report_fd(void* descriptor);
[[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());
[[gnu::weak]] void __asan_loadN(const void* bytes, std::size_t size);
[[gnu::weak]] void __msan_unpoison(const void* bytes, std::size_t size);
[[gnu::weak]] void __msan_unpoison_param(std::size_t count);
[[gnu::weak]] void __msan_check_mem_is_initialized(const void* bytes, std::size_t size);
[[gnu::weak]] void __msan_scoped_enable_interceptor_checks();
[[gnu::weak]] void __msan_scoped_disable_interceptor_checks();
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier)

namespace compart::detail::host {
namespace {

// Not the sanitizer's: the application reads whole pages.
void* (*plain_memcpy)(void*, const void*, std::size_t) = nullptr;

}  // namespace

void connect_sanitizer() {
  plain_memcpy = reinterpret_cast<decltype(plain_memcpy)>(dlsym(RTLD_NEXT, "memcpy"));
  if (__sanitizer_set_report_fd == nullptr) return;
  __sanitizer_set_report_fd(reinterpret_cast<void*>(wire::descriptors::report));
  __sanitizer_set_death_callback(end_with_finding);
  close(wire::descriptors::runtime);
  close(wire::descriptors::host_code);
  prctl(PR_SET_NAME, "compart-host");
}

// Our frames lie on whatever marks the library's left, and the application's writes leave the marks as they
// were.
bool set_library_running(bool is_running) {
  static thread_local bool was_running = true;
  if (__msan_unpoison == nullptr || is_running == was_running) return was_running;
  if (is_running) {
    __msan_unpoison(reinterpret_cast<void*>(wire::arena_in_variant), shared->arena_size);
    __msan_unpoison_param(wire::most_values);
    __msan_scoped_enable_interceptor_checks();
  } else {
    __msan_scoped_disable_interceptor_checks();
  }
  return std::exchange(was_running, is_running);
}

void copy_unchecked(void* to, const void* from, std::size_t size) {
  plain_memcpy(to, from, size);
  if (__msan_unpoison != nullptr) __msan_unpoison(to, size);
}

void inspect(const void* bytes, std::size_t size) {
  if (__asan_loadN != nullptr && size != 0) __asan_loadN(bytes, size);
  if (__msan_check_mem_is_initialized != nullptr) __msan_check_mem_is_initialized(bytes, size);
}

}  // namespace compart::detail::host
