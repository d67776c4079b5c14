#pragma once

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include <compart/heap/size_classes.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sanitizers.hpp>
#include <compart/state/private_memory.hpp>
#include <compart/state/process.hpp>

// SAFE is one reserved range. From its origin the directory grows down and the granules grow up, so the
// heap and all its metadata are one stretch that a single mprotect locks:
//
//   | reserved ... span 2, span 1, span 0 | granule 0 (the root), granule 1, granule 2 ... reserved |

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Granule 0 is never handed out, so 0 also means "none".
using granule = std::uint32_t;

// A directory entry. Only those for the first granule of anything, and the last of a free run, are current.
struct span {
  enum class use : std::uint8_t { interior, free_run, slab, large_block };

  use kind;
  std::uint8_t size_class;
  bool resident;  // a free run whose pages may not have gone back to the system
  std::uint16_t first_free, free_blocks;
  std::uint32_t length;  // in granules
  std::uint32_t slack;   // of a large block: the bytes past those asked for
  granule previous, next;
};

struct heap_root {
  std::atomic<granule> granule_count;
  std::size_t idle_bytes;  // freed, but still resident
  granule free_runs[33];   // by the bit width of their length
  granule open_slabs[size_class_count];
};

// What cannot lie in SAFE: the kernel reads a contended mutex, even while SAFE is locked.
struct safe_heap {
  ordered_mutex mutex{lock_rank::safe_heap};
  address_range committed;
};

inline heap_root& root() { return *reinterpret_cast<heap_root*>(process().heap_origin); }
inline span& span_of(granule index) { return *(reinterpret_cast<span*>(process().heap_origin) - 1 - index); }
inline word start_of(granule index) { return process().heap_origin + index * granule_size; }

// Zero if the address is in no granule that has been handed out or is free.
inline granule granule_at(word address) {
  const std::size_t index = (address - process().heap_origin) / granule_size;
  return index < root().granule_count.load(std::memory_order_relaxed) ? static_cast<granule>(index) : 0;
}

inline void link_span(granule& head, granule index) {
  span_of(index).previous = 0;
  span_of(index).next = head;
  if (head != 0) span_of(head).previous = index;
  head = index;
}

inline void unlink_span(granule& head, granule index) {
  const span& entry = span_of(index);
  (entry.previous != 0 ? span_of(entry.previous).next : head) = entry.next;
  if (entry.next != 0) span_of(entry.next).previous = entry.previous;
}

[[gnu::cold]] inline bool commit(address_range pages) {
  if (pages.size == 0) return true;
  if (!make_private_pages(pages)) return false;
  if (uses_page_lock()) {
    // With huge pages a lock changes 1/512 as many page-table entries.
    os::advise(pages, MADV_HUGEPAGE);
  } else if (process().heap->committed.size < 4 * arch::huge_page_size) {
    // Here they would only make a small heap take more memory.
    os::advise(pages, MADV_NOHUGEPAGE);
  }
  return true;
}

// Makes at least `count` granules usable. Returns how many are, or 0 if the system refuses.
[[gnu::cold]] inline std::size_t commit_granules(std::size_t count) {
  const os::errno_keeper keeper;
  const word origin = process().heap_origin;
  const word top = round_up(origin + count * granule_size, arch::huge_page_size);
  // A last huge page stays closed, so that nothing runs out of SAFE into a neighbour.
  if (top + arch::huge_page_size > process().safe.end()) return 0;
  count = (top - origin) / granule_size;
  const word bottom = round_down(origin - count * sizeof(span), arch::huge_page_size);

  address_range& committed = process().heap->committed;
  if (committed.size == 0) committed.begin = bottom;
  if (bottom < committed.begin && commit({bottom, committed.begin - bottom})) {
    committed = {bottom, committed.end() - bottom};
  }
  if (bottom >= committed.begin && commit({committed.end(), top - committed.end()})) {
    committed.size = top - committed.begin;
  }
  if (uses_page_lock()) process().pages->cover(committed);
  return committed.end() == top ? count : 0;
}

// As much as the machine has memory, or a quarter of the address space where that is limited.
[[gnu::cold]] inline std::size_t wanted_capacity() {
  struct sysinfo machine {};
  rlimit limit{};
  sysinfo(&machine);
  getrlimit(RLIMIT_AS, &limit);
  return std::min<std::size_t>((machine.totalram + machine.totalswap) * machine.mem_unit, limit.rlim_cur / 4);
}

[[gnu::cold]] inline void reserve_safe(process_state& state) {
  constexpr std::size_t huge = arch::huge_page_size;
  for (std::size_t capacity = wanted_capacity(); capacity >= huge; capacity /= 2) {
    const std::size_t directory = round_up(capacity / granule_size * sizeof(span), huge);
    state.safe = os::reserve(directory + capacity + 4 * huge);
    if (state.safe.size == 0) continue;
    // The origin lies inside a huge page, so that a small heap and its directory share one.
    state.heap_origin = round_up(state.safe.begin + huge, huge) + directory + 2 * granule_size;
    if (!os::advise(state.safe, MADV_DONTDUMP)) {
      os::refuse_to_start("madvise(MADV_DONTDUMP) failed, so SAFE would reach core dumps. Allow madvise.");
    }
    os::search_for_pointers(state.safe);
    return;
  }
  os::refuse_to_start("there is no address space for the SAFE heap. Raise RLIMIT_AS (ulimit -v).");
}

}  // namespace compart::detail
#pragma GCC visibility pop
