#pragma once

#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <new>

#include <compart/os/memory.hpp>
#include <compart/os/sanitizers.hpp>
#include <compart/runtime/lock_order.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Opens pages that carry SAFE's key, if there is one.
inline bool make_private_pages(address_range pages) {
  if (process().anchor.key_bits == 0) return os::protect(pages, os::read_write);
  return pkey_mprotect(pages.data(), pages.size, os::read_write, process().key) == 0;
}

// Pages for the records that compart trusts, between guard pages. The mprotect back end cannot lock them,
// since a call has to return while others still run.
inline address_range map_private(std::size_t size) {
  const address_range pages = os::map_guarded(size);
  if (process().anchor.key_bits != 0 && !make_private_pages(pages))
    os::die("pkey_mprotect failed ({}). Raise vm.max_map_count.", os::error_name(errno));
  os::search_for_pointers(pages);
  return pages;
}

// Small records in private pages. Not malloc, whose memory a library can overflow into.
class private_memory {
 public:
  static constexpr std::size_t largest = 4096;

  [[gnu::noinline]] void* allocate(std::size_t size) {
    size = rounded(size);
    const os::locked lock{mutex};
    if (free_block*& head = free_list(size); head != nullptr) {
      free_block* block = head;
      head = block->next;
      return block;
    }
    if (unused_.size < size) unused_ = map_private(chunk_size);
    unused_.size -= size;
    return bytes_at(unused_.end());
  }

  [[gnu::noinline]] void release(void* block, std::size_t size) {
    const os::locked lock{mutex};
    free_block*& head = free_list(rounded(size));
    head = new (block) free_block{head};
  }

  ordered_mutex mutex{lock_rank::private_memory};

 private:
  static constexpr std::size_t chunk_size = std::size_t{256} << 10;

  struct free_block {
    free_block* next;
  };

  // Whole cache lines, so that two threads' records never share one.
  static std::size_t rounded(std::size_t size) { return round_up(size, arch::cache_line_size); }
  free_block*& free_list(std::size_t size) { return free_[size / arch::cache_line_size - 1]; }

  free_block* free_[largest / arch::cache_line_size] = {};
  address_range unused_;
};

template <class T>
T* make_private() {
  if constexpr (sizeof(T) > private_memory::largest) {
    // Default-initialised: the pages are zero already, and most may never be touched.
    return new (map_private(sizeof(T)).data()) T;
  } else {
    return new (process().memory->allocate(sizeof(T))) T{};
  }
}

template <class T>
void destroy_private(T* record) {
  static_assert(sizeof(T) <= private_memory::largest);
  record->~T();
  process().memory->release(record, sizeof(T));
}

}  // namespace compart::detail
#pragma GCC visibility pop
