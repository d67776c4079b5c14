#pragma once

// Puts all of operator new in SAFE. Include it in any file of the executable.

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <new>

#include <compart/compart.hpp>
#include <compart/os/relro.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Set once the libraries that the program links have run their constructors. What those allocate is their
// own, and a wrapped one has to find it SHARED.
COMPART_DETAIL_READ_ONLY(new_is_safe) inline constinit std::atomic<bool> new_is_safe;

// Null on failure.
inline void* try_new(std::size_t size, std::size_t alignment) noexcept {
  if (!new_is_safe.load(std::memory_order_acquire) || this_thread().sharing != 0 || inside_library()) {
    return allocate_shared(size, alignment);
  }
  size = aligned_request(size, alignment);
  if (void* block = take_cached(size)) return block;
  attach_thread();
  return allocate(size);
}

inline void* new_or_throw(std::size_t size, std::size_t alignment) {
  for (;;) {
    if (void* block = try_new(size, alignment)) return block;
    const std::new_handler make_room = std::get_new_handler();
    if (make_room == nullptr) throw std::bad_alloc{};
    make_room();
  }
}

inline void* new_or_null(std::size_t size, std::size_t alignment) noexcept {
  try {
    return new_or_throw(size, alignment);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

inline void delete_anywhere(void* block) noexcept {
  if (!in_safe_heap(address_of(block))) return std::free(block);
  // The allocator would open SAFE for it.
  if (inside_library()) *static_cast<volatile char*>(block) = 0;
  deallocate(block);
}

[[gnu::cold]] inline void move_new_to_safe() {
  start();
  if (new_is_safe) return;
  if (const os::read_only_data_opened writable; new_is_safe.exchange(true)) return;
  // As every other module would call them.
  void* sample = reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_DEFAULT, "_Znwm"))(1);
  if (!is_safe(sample)) {
    os::refuse_to_start(
        "{} includes <compart/safe_new.hpp>, but another operator new comes first. Include it in the "
        "executable, and link no other replacement.",
        os::module_containing(&compart_module).path());
  }
  safe_free(sample);
  try {
    keep_to_one_thread("all of operator new");
  } catch (const std::system_error&) {
    os::refuse_to_start("{}", second_thread_refusal("all of operator new").c_str());
  }
}

[[gnu::constructor(101)]] static void move_new_with_module() { move_new_to_safe(); }

}  // namespace compart::detail
#pragma GCC visibility pop

// These may not be inline, so they are weak. Every form is here because a sanitizer's runtime defines every
// one.
#define COMPART_DETAIL_REPLACE(new_, delete_)                                           \
  [[gnu::weak]] void* operator new_(std::size_t size) {                                 \
    return compart::detail::new_or_throw(size, __STDCPP_DEFAULT_NEW_ALIGNMENT__);       \
  }                                                                                     \
  [[gnu::weak]] void* operator new_(std::size_t size, const std::nothrow_t&) noexcept { \
    return compart::detail::new_or_null(size, __STDCPP_DEFAULT_NEW_ALIGNMENT__);        \
  }                                                                                     \
  [[gnu::weak]] void* operator new_(std::size_t size, std::align_val_t alignment) {     \
    return compart::detail::new_or_throw(size, static_cast<std::size_t>(alignment));    \
  }                                                                                     \
  [[gnu::weak]] void* operator new_(std::size_t size, std::align_val_t alignment,       \
                                    const std::nothrow_t&) noexcept {                   \
    return compart::detail::new_or_null(size, static_cast<std::size_t>(alignment));     \
  }                                                                                     \
  COMPART_DETAIL_DELETE(delete_)                                                        \
  COMPART_DETAIL_DELETE(delete_, std::size_t)                                           \
  COMPART_DETAIL_DELETE(delete_, const std::nothrow_t&)                                 \
  COMPART_DETAIL_DELETE(delete_, std::align_val_t)                                      \
  COMPART_DETAIL_DELETE(delete_, std::size_t, std::align_val_t)                         \
  COMPART_DETAIL_DELETE(delete_, std::align_val_t, const std::nothrow_t&)

#define COMPART_DETAIL_DELETE(delete_, ...)                                              \
  [[gnu::weak]] void operator delete_(void* block __VA_OPT__(, ) __VA_ARGS__) noexcept { \
    compart::detail::delete_anywhere(block);                                             \
  }

COMPART_DETAIL_REPLACE(new, delete)
COMPART_DETAIL_REPLACE(new[], delete[])

#else
#include <compart/compart.hpp>
#endif
