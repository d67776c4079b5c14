#pragma once

#include <malloc.h>

#include <compart/backend/crossing.hpp>
#include <compart/heap/library_heap.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/os/dynamic_symbols.hpp>

// What a library gets for malloc and its kin. Outside a call, as in its destructors, it still gets malloc.
// Blocks are read and written only with the library's own rights.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Lends library code the rights to compart's records, for a moment.
class library_service {
 public:
  library_service() = default;

  // Of the call that is running; null unless it is in `fail` mode.
  [[nodiscard]] static handle_resources* resources() {
    const ledger* running = ledger_in(this_thread().innermost);
    return running != nullptr ? running->resources : nullptr;
  }

  // While it lives, a violation is fatal, because a lock may be held.
  class critical {
   public:
    critical() {
      // An overflow has to come before the lock is taken.
      arch::require_stack(std::size_t{16} << 10);
      this_thread().in_allocator = true;
    }
    critical(const critical&) = delete;
    critical& operator=(const critical&) = delete;
    ~critical() { this_thread().in_allocator = false; }
  };

 private:
  critical critical_;
  key_opened key_;
};

[[gnu::noinline]] inline void* allocate_for_library(std::size_t size, std::size_t alignment,
                                                    bool zeroed = false) {
  library_heap::allocation made;
  {
    const library_service service;
    made = process().library_blocks->allocate(size, std::max(alignment, library_heap::natural_alignment),
                                              library_service::resources());
  }
  if (made.address == 0) errno = ENOMEM;
  if (made.address != 0 && zeroed && !made.is_zero) std::memset(bytes_at(made.address), 0, size);
  return bytes_at(made.address);
}

// It does not return. Declaring that would make AddressSanitizer warn of the library's stack.
[[gnu::cold]] inline void refuse_block(void* pointer) {
  if (!inside_library()) os::die("a wrapped library freed {}, which is not a live block.", pointer);
  run_outside(
      [](void* block) {
        blame_erased(this_thread().innermost, violation_kind::crash, address_of(block),
                     "it freed or resized {}, which is not a live block", fmt::make_format_args(block));
      },
      pointer);
}

// How much of a block can be used; zero if it is malloc's. Anything that is neither is refused.
[[gnu::noinline]] inline std::size_t room_in(void* pointer) {
  const word address = address_of(pointer);
  bool is_ours = false;
  {
    const library_service service;
    if (const library_block* block = process().library_blocks->live_block(address))
      return block->slot.end() - address;
    is_ours = process().library_blocks->contains(address);
  }
  if (is_ours || in_safe(address) || address % library_heap::natural_alignment != 0) refuse_block(pointer);
  // A wild pointer faults here, before malloc has taken any lock. Only malloc knows whether a header lies
  // before the block: in TSan's, the first block follows a hole.
  arch::touch(address);
  (void)malloc_usable_size(pointer);
  return 0;
}

// A function with no description may return a block for the application to free.
inline bool uses_own_heap() {
  if (!inside_library()) return false;
  const key_opened open;
  const level* running = this_thread().innermost;
  return running == nullptr || !running->is_by_name();
}

inline void* library_malloc(std::size_t size) {
  return uses_own_heap() ? allocate_for_library(size, 0) : std::malloc(size);
}

inline void* library_calloc(std::size_t count, std::size_t size) {
  return uses_own_heap() ? allocate_for_library(saturated_product(count, size), 0, true)
                         : std::calloc(count, size);
}

inline void* library_aligned_alloc(std::size_t alignment, std::size_t size) {
  if (!uses_own_heap()) return memalign(alignment, size);
  return allocate_for_library(size, std::bit_ceil(std::min(alignment, SIZE_MAX / 2)));
}

inline int library_posix_memalign(void** block, std::size_t alignment, std::size_t size) {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  const os::errno_keeper keeper;
  void* made = library_aligned_alloc(alignment, size);
  if (made != nullptr) *block = made;
  return made != nullptr ? 0 : ENOMEM;
}

inline void library_free(void* pointer) {
  if (pointer == nullptr) return;
  {
    const library_service service;
    if (process().library_blocks->release(address_of(pointer))) return;
  }
  room_in(pointer);
  const library_service::critical foreign;
  std::free(pointer);
}

inline void* library_realloc(void* pointer, std::size_t size) {
  if (pointer == nullptr) return library_malloc(size);
  const std::size_t room = room_in(pointer);
  if (room == 0) {
    const library_service::critical foreign;
    return std::realloc(pointer, size);
  }
  // To end at its guard page, a large block has to move at every change. Only one that is very large and
  // changes in small steps gets room to spare instead, since all that copying would take quadratic time.
  const bool ends_at_guard =
      size > largest_slab_block && (size <= std::size_t{256} << 10 || size > room + room / 8);
  if (size <= room && (ends_at_guard ? room - size < library_heap::natural_alignment : size > room / 2))
    return pointer;
  const bool grows = size > room && size < SIZE_MAX / 2 && !ends_at_guard;
  void* moved = size != 0 ? library_malloc(grows ? size_of_class(size_class_of(size)) : size) : nullptr;
  if (moved == nullptr && size != 0) return nullptr;
  if (moved != nullptr) std::memcpy(moved, pointer, std::min(size, room));
  library_free(pointer);
  return moved;
}

inline void* library_reallocarray(void* pointer, std::size_t count, std::size_t size) {
  return library_realloc(pointer, saturated_product(count, size));
}

inline std::size_t library_usable_size(void* pointer) {
  const std::size_t room = pointer != nullptr ? room_in(pointer) : 0;
  return room != 0 ? room : malloc_usable_size(pointer);
}

inline char* library_strndup(const char* text, std::size_t limit) {
  const std::size_t size = strnlen(text, limit);
  auto* copy = static_cast<char*>(library_calloc(size + 1, 1));
  return copy != nullptr ? static_cast<char*>(std::memcpy(copy, text, size)) : nullptr;
}

inline char* library_strdup(const char* text) { return library_strndup(text, std::strlen(text)); }

[[gnu::cold]] inline void rebind_malloc(const os::dynamic_symbols& symbols) {
  symbols.rebind({{"malloc", library_malloc},
                  {"calloc", library_calloc},
                  {"realloc", library_realloc},
                  {"reallocarray", library_reallocarray},
                  {"free", library_free},
                  {"memalign", library_aligned_alloc},
                  {"aligned_alloc", library_aligned_alloc},
                  {"posix_memalign", library_posix_memalign},
                  {"malloc_usable_size", library_usable_size},
                  {"strdup", library_strdup},
                  {"strndup", library_strndup}});
}

}  // namespace compart::detail
#pragma GCC visibility pop
