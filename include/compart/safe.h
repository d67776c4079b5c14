#pragma once

/* The SAFE heap for C99, and for C++ from C++11 on. The functions are defined by compart_protect, or by any
   file of the program that includes one of compart's C++20 headers. */

#include <stddef.h>

#include <compart/platform/check.h>

#ifdef COMPART_DETAIL_PLAIN
#include <compart/pass_through/heap.h>
#else

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** Zeroed SAFE memory, aligned for any standard type. Null when there is no room. */
void* compart_safe_alloc(size_t size);

/** The same, with an alignment that is a power of two, up to 64 KiB. */
void* compart_safe_aligned_alloc(size_t alignment, size_t size);

/** Zeroes and frees a block. Null is ignored; a double free or a foreign pointer aborts. */
void compart_safe_free(void* block);

/** 1 if the address is in SAFE, and otherwise 0. */
int compart_is_safe(const void* pointer);

/** Calls work(context) with SAFE kept open, so that its system calls can use SAFE memory. */
void compart_with_safe_access(void (*work)(void*), void* context);

/** The process's default: "pkey", "mprotect", "sealed", "process" or "none". */
const char* compart_backend_name(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

#ifdef __cplusplus
extern "C++" {
#include <new>
#include <vector>

namespace compart {

template <class T>
struct safe_allocator {
  using value_type = T;

  safe_allocator() = default;
  template <class Other>
  constexpr safe_allocator(const safe_allocator<Other>& /*unused*/) noexcept {}

  T* allocate(size_t count) {
    const size_t size = count <= SIZE_MAX / sizeof(T) ? count * sizeof(T) : SIZE_MAX;
    if (void* block = compart_safe_aligned_alloc(alignof(T), size)) return static_cast<T*>(block);
#ifdef __cpp_exceptions
    throw std::bad_alloc{};
#else
    __builtin_abort();
#endif
  }
  void deallocate(T* block, size_t /*count*/) noexcept { compart_safe_free(block); }

  template <class Other>
  constexpr bool operator==(const safe_allocator<Other>& /*unused*/) const noexcept {
    return true;
  }
  template <class Other>
  constexpr bool operator!=(const safe_allocator<Other>& /*unused*/) const noexcept {
    return false;
  }
};

template <class T>
using safe_vector = std::vector<T, safe_allocator<T>>;

}  // namespace compart
}
#endif
