#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <compart/backend/remote.hpp>
#include <compart/compart.hpp>
#include <compart/table/registry.hpp>

namespace compart {

/// For buffers that the process back end need not copy. Every library in a helper can read and write them at
/// any time, so they must hold no secret, and nothing that the program trusts. Until a library is on that
/// back end, it gives ordinary SHARED memory.
template <class T>
struct zero_copy_allocator {
  using value_type = T;

  zero_copy_allocator() = default;
  template <class Other>
  constexpr zero_copy_allocator(const zero_copy_allocator<Other>& /*unused*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    if (services() == nullptr || alignof(T) > detail::arch::page_size)
      return shared_allocator<T>{}.allocate(count);
    void* block = services()->allocate_zero_copy(detail::saturated_product(count, sizeof(T)));
    if (block == nullptr) throw std::bad_alloc{};
    return static_cast<T*>(block);
  }
  void deallocate(T* block, std::size_t count) noexcept {
    if (services() == nullptr || !services()->release_zero_copy(block, count * sizeof(T))) std::free(block);
  }

  template <class Other>
  constexpr bool operator==(const zero_copy_allocator<Other>& /*unused*/) const noexcept {
    return true;
  }

 private:
  static const auto* services() {
    detail::start();
    const detail::key_opened open;
    return detail::process().libraries->remote.load();
  }
};

template <class T>
using zero_copy_vector = std::vector<T, zero_copy_allocator<T>>;

}  // namespace compart

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <compart/compart.hpp>

namespace compart {

template <class T>
using zero_copy_allocator = std::allocator<T>;
template <class T>
using zero_copy_vector = std::vector<T>;

}  // namespace compart
#endif
