#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <cstdlib>
#include <new>
#include <vector>

#include <compart/start/start.hpp>

// How a program that includes <compart/safe_new.hpp> chooses what to share.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Null on failure.
inline void* allocate_shared(std::size_t size, std::size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, std::max(alignment, sizeof(void*)), std::max<std::size_t>(size, 1)) == 0
             ? block
             : nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop

namespace compart {

/// While it lives, operator new gives this thread SHARED memory.
class shared_scope {
 public:
  shared_scope() {
    detail::start();
    detail::this_thread().sharing = detail::this_thread().sharing + 1;
  }
  shared_scope(const shared_scope&) = delete;
  shared_scope& operator=(const shared_scope&) = delete;
  ~shared_scope() { detail::this_thread().sharing = detail::this_thread().sharing - 1; }
};

template <class T>
struct shared_allocator {
  using value_type = T;

  shared_allocator() = default;
  template <class Other>
  constexpr shared_allocator(const shared_allocator<Other>& /*unused*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    void* block = detail::allocate_shared(detail::saturated_product(count, sizeof(T)), alignof(T));
    if (block == nullptr) throw std::bad_alloc{};
    return static_cast<T*>(block);
  }
  void deallocate(T* block, std::size_t /*count*/) noexcept { std::free(block); }

  template <class Other>
  constexpr bool operator==(const shared_allocator<Other>& /*unused*/) const noexcept {
    return true;
  }
};

template <class T>
using shared_vector = std::vector<T, shared_allocator<T>>;

}  // namespace compart

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <vector>

namespace compart {

class [[maybe_unused]] shared_scope {};
template <class T>
using shared_allocator = std::allocator<T>;
template <class T>
using shared_vector = std::vector<T>;

}  // namespace compart
#endif
