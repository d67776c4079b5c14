#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include <compart/describe/shape.hpp>
#include <compart/heap/library_heap.hpp>
#include <compart/os/memory.hpp>
#include <compart/runtime/private_memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// SHARED memory for a copy. It ends at a guard page, so an overrun faults at its first byte.
class guarded_copy {
 public:
  guarded_copy() = default;
  guarded_copy(const guarded_copy&) = delete;
  guarded_copy& operator=(const guarded_copy&) = delete;
  ~guarded_copy() {
    wipe();
    unmap();
  }

  // Returns `size` zeroed bytes.
  word open(std::size_t size) {
    if (pages_.size < size || pages_.size == 0) map(size);
    size_ = size;
    in_use_ = true;
    return pages_.end() - size;
  }

  void wipe() {
    if (!in_use_) return;
    in_use_ = false;
    if (pages_.size > reused_size) return unmap();
    std::memset(bytes_at(pages_.end() - size_), 0, size_);
  }

 private:
  // Larger copies go back to the system, which is faster than wiping pages that may never have been touched.
  static constexpr std::size_t reused_size = std::size_t{256} << 10;

  [[gnu::cold, gnu::noinline]] void map(std::size_t size) {
    unmap();
    pages_ = os::map_guarded(std::max(size, reused_size));
    os::advise(pages_, MADV_DONTDUMP);
  }

  void unmap() {
    if (pages_.size != 0) os::unmap_guarded(pages_);
    pages_ = {};
  }

  address_range pages_;
  std::size_t size_ = 0;
  bool in_use_ = false;
};

// A piece of the application's memory that a library has been given, itself or as a copy.
struct loan {
  enum class type : std::uint8_t { bytes, rows, record, slot, user_data };

  type of;
  bool written;        // by the library
  bool from_callback;  // lasts until that callback answers again
  bool carried_over;   // a stream's input, copied by an earlier call
  bool finished;       // a kept struct that the library has filled in
  bool owns_shadow;
  const field* what;
  const field* argument;  // the parameter that it came through
  loan* parent;           // the struct that points to it
  loan* next;
  word original, view;
  std::size_t size;
  std::size_t used;  // how much of it the library read or wrote
  guarded_copy copy;
  // Of a struct or a slot: as the application passed it, and as the library got it.
  alignas(word) std::byte before[largest_record];
  alignas(word) std::byte lent[largest_record];

  [[nodiscard]] bool is_copy() const { return view != original; }
  // One past the end counts, since a cursor may stop there.
  [[nodiscard]] bool shows(word address) const { return address - view <= size; }
  [[nodiscard]] word translated(word address) const { return original + (address - view); }
};

// A stable SHARED stand-in for a struct in SAFE whose address the library remembers.
inline word make_shadow(std::size_t size) {
  const library_heap::allocation made =
      process().library_blocks->allocate(size, library_heap::natural_alignment, nullptr);
  if (made.address == 0) os::die("out of memory for a copy of {} bytes.", size);
  if (!made.is_zero) std::memset(bytes_at(made.address), 0, size);
  return made.address;
}

inline void free_shadow(word shadow, std::size_t size) {
  explicit_bzero(bytes_at(shadow), size);
  process().library_blocks->release(shadow);
}

inline void end_loan(loan& ended) {
  ended.copy.wipe();
  if (ended.owns_shadow) free_shadow(ended.view, ended.size);
  ended.owns_shadow = false;
}

[[gnu::noinline]] inline void destroy_loans(loan* first) {
  while (first != nullptr) {
    loan* ended = first;
    first = first->next;
    end_loan(*ended);
    destroy_private(ended);
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
