#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include <compart/heap/allocator.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/start/start.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::noinline]] inline void* allocate_or_throw(std::size_t size) {
  start();
  attach_thread();
  void* block = allocate(size);
  if (block == nullptr) throw std::bad_alloc{};
  return block;
}

// The call keeps a note of it, since a longjmp would skip its end.
[[gnu::noinline]] inline std::uint8_t begin_access_in_callback(void* frame) {
  const inside mark = unlock();
  if (level& call = innermost_level(); call.is_by_name()) {
    call.named.lock.has_access = true;
    call.named.access_at = address_of(frame);
    call.named.holds_before = this_thread().holds;
  }
  return static_cast<std::uint8_t>(mark);
}

[[gnu::noinline]] inline void end_access_in_callback(void* frame, std::uint8_t mark) {
  for (level* each = this_thread().innermost; each != nullptr; each = each->outer) {
    if (each->named.access_at == address_of(frame)) each->named.lock.has_access = false;
  }
  relock(static_cast<inside>(mark));
}

}  // namespace compart::detail
#pragma GCC visibility pop

namespace compart {

/// Zeroed SAFE memory, aligned for any standard type. Throws std::bad_alloc.
[[nodiscard]] inline void* safe_alloc(std::size_t size) {
  void* block = detail::take_cached(size);
  return block != nullptr ? block : detail::allocate_or_throw(size);
}

/// The same, with an alignment of up to 64 KiB.
[[nodiscard]] inline void* safe_alloc(std::size_t size, std::align_val_t alignment) {
  return safe_alloc(detail::aligned_request(size, static_cast<std::size_t>(alignment)));
}

/// Zeroes and frees a block. Null is ignored; a double free or a foreign pointer aborts.
inline void safe_free(void* block) noexcept {
  if (block == nullptr) return;
  if (!detail::process().safe.contains(block)) detail::start();
  detail::deallocate(block);
}

[[nodiscard]] inline bool is_safe(const void* pointer) noexcept {
  detail::start();
  return detail::in_safe_heap(detail::address_of(pointer));
}

/// Keeps SAFE open for this thread while it lives. It is needed round system calls on SAFE memory, which fail
/// with EFAULT where the program's own code would wait, and in a callback of a function that is gated by
/// name. Wrapped calls inside it still lock SAFE.
class [[gnu::visibility("default")]] safe_access {
 public:
  [[gnu::always_inline]] safe_access() {
    detail::start();
    if (detail::inside_library())
      mark_ = detail::begin_access_in_callback(callbacks_frame_ = __builtin_frame_address(0));
    detail::open_key();
    detail::hold_safe_open();
  }
  safe_access(const safe_access&) = delete;
  safe_access& operator=(const safe_access&) = delete;
  ~safe_access() {
    detail::release_safe();
    if (callbacks_frame_ != nullptr) detail::end_access_in_callback(callbacks_frame_, mark_);
  }

 private:
  void* callbacks_frame_ = nullptr;
  std::uint8_t mark_ = 0;
};

template <class T>
struct safe_allocator {
  using value_type = T;

  safe_allocator() = default;
  template <class Other>
  constexpr safe_allocator(const safe_allocator<Other>& /*unused*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    return static_cast<T*>(
        safe_alloc(detail::saturated_product(count, sizeof(T)), std::align_val_t{alignof(T)}));
  }
  void deallocate(T* block, std::size_t /*count*/) noexcept { safe_free(block); }

  template <class Other>
  constexpr bool operator==(const safe_allocator<Other>& /*unused*/) const noexcept {
    return true;
  }
};

template <class T>
using safe_vector = std::vector<T, safe_allocator<T>>;

struct safe_delete {
  template <class T>
  void operator()(T* object) const noexcept {
    const volatile void* block = object;
    // A base class need not start where its block does.
    if constexpr (std::is_polymorphic_v<T>) block = dynamic_cast<const volatile void*>(object);
    object->~T();
    safe_free(const_cast<void*>(block));
  }
};

template <class T>
using safe_ptr = std::unique_ptr<T, safe_delete>;

/// Like std::make_unique, in SAFE. Memory that T allocates for itself is not.
template <class T, class... Args>
  requires(!std::is_array_v<T>)
[[nodiscard]] safe_ptr<T> make_safe(Args&&... args) {
  void* block = safe_alloc(sizeof(T), std::align_val_t{alignof(T)});
  try {
    return safe_ptr<T>{::new (block) T(std::forward<Args>(args)...)};
  } catch (...) {
    safe_free(block);
    throw;
  }
}

}  // namespace compart
