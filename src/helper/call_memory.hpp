#pragma once

#include <compart/arch/cpu.hpp>
#include <deque>
#include <list>
#include <map>
#include <vector>

// Memory for the records of a call. A signal handler may call crc32 or deflate although it has interrupted
// malloc, since those do not allocate. So in a handler this memory does not come from malloc either.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

void* allocate_for_call(std::size_t size);
void free_for_call(void* block) noexcept;

template <class T>
struct call_allocator {
  using value_type = T;

  call_allocator() = default;
  template <class Other>
  constexpr call_allocator(const call_allocator<Other>& /*unused*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    return static_cast<T*>(allocate_for_call(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t /*count*/) noexcept { free_for_call(block); }

  template <class Other>
  constexpr bool operator==(const call_allocator<Other>& /*unused*/) const noexcept {
    return true;
  }
};

template <class T>
using call_vector = std::vector<T, call_allocator<T>>;
template <class T>
using call_list = std::list<T, call_allocator<T>>;
template <class T>
using call_deque = std::deque<T, call_allocator<T>>;
template <class Key, class T>
using call_map = std::map<Key, T, std::less<>, call_allocator<std::pair<const Key, T>>>;

}  // namespace compart::detail::remote
#pragma GCC visibility pop
