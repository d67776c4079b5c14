#pragma once

#include <compart/safe.h>
#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <compart/heap/allocator.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/start/start.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::noinline]] inline void* start_and_allocate(std::size_t size) {
  start();
  attach_thread();
  return allocate(size);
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

}  // namespace compart

// Those of <compart/safe.h>, for the program's other files too.
extern "C" {

[[gnu::used]] inline void* compart_safe_alloc(std::size_t size) {
  void* block = compart::detail::take_cached(size);
  return block != nullptr ? block : compart::detail::start_and_allocate(size);
}

[[gnu::used]] inline void* compart_safe_aligned_alloc(std::size_t alignment, std::size_t size) {
  if ((alignment & (alignment - 1)) != 0) return nullptr;
  return compart_safe_alloc(compart::detail::aligned_request(size, alignment));
}

[[gnu::used]] inline void compart_safe_free(void* block) {
  if (block == nullptr) return;
  if (!compart::detail::process().safe.contains(block)) compart::detail::start();
  compart::detail::deallocate(block);
}

[[gnu::used]] inline int compart_is_safe(const void* pointer) {
  compart::detail::start();
  return compart::detail::in_safe_heap(compart::detail::address_of(pointer)) ? 1 : 0;
}

[[gnu::used]] inline void compart_with_safe_access(void (*work)(void*), void* context) {
  const compart::safe_access open;
  work(context);
}

[[gnu::used]] inline const char* compart_backend_name() {
  compart::detail::start();
  return compart::detail::name_of(compart::detail::process().defaults.kind).data();
}
}

#elif defined(COMPART_DETAIL_STANDS_IN)
namespace compart {
class [[maybe_unused]] safe_access {};
}  // namespace compart
#endif

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace compart {

/// Zeroed SAFE memory, aligned for any standard type. Throws std::bad_alloc.
[[nodiscard]] inline void* safe_alloc(std::size_t size) {
  if (void* block = compart_safe_alloc(size)) return block;
  throw std::bad_alloc{};
}

/// The same, with an alignment of up to 64 KiB.
[[nodiscard]] inline void* safe_alloc(std::size_t size, std::align_val_t alignment) {
  if (void* block = compart_safe_aligned_alloc(static_cast<std::size_t>(alignment), size)) return block;
  throw std::bad_alloc{};
}

/// Zeroes and frees a block. Null is ignored; a double free or a foreign pointer aborts.
inline void safe_free(void* block) noexcept { compart_safe_free(block); }

[[nodiscard]] inline bool is_safe(const void* pointer) noexcept { return compart_is_safe(pointer) != 0; }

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
[[nodiscard]] safe_ptr<T> make_safe(Args&&... args) {
  static_assert(!std::is_array_v<T>, "compart: for an array, use a safe_vector");
  void* block = safe_alloc(sizeof(T), std::align_val_t{alignof(T)});
  try {
    return safe_ptr<T>{::new (block) T(std::forward<Args>(args)...)};
  } catch (...) {
    safe_free(block);
    throw;
  }
}

}  // namespace compart
#endif
