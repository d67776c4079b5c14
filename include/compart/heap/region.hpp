#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include <compart/heap/size_classes.hpp>
#include <compart/lock/safe_lock.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sanitizers.hpp>
#include <compart/runtime/private_memory.hpp>
#include <compart/runtime/process.hpp>

// SAFE is one window of addresses. From its origin the directory grows down and the granules grow up, so the
// heap and all its metadata are one stretch that a single mprotect locks:
//
//   | unmapped ... span 2, span 1, span 0 | granule 0 (the root), granule 1, granule 2 ... unmapped |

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

// Unlike our other memory, it is never left out of mlockall.
[[gnu::cold]] inline bool map_for_safe(address_range pages) {
  if (!process().safe.is_reserved &&
      os::map_pages(pages.begin, pages.size, PROT_NONE, os::private_pages).size == 0) {
    if (errno == EEXIST) os::say("SAFE cannot grow, since the program has mapped memory next to it.");
    return false;
  }
  if (!os::advise(pages, MADV_DONTDUMP))
    os::refuse_to_start("madvise(MADV_DONTDUMP) failed, so SAFE would reach core dumps. Allow madvise.");
  return true;
}

[[gnu::cold]] inline bool extend_safe(word bottom, word top) {
  safe_extent& mapped = *process().safe_mapped;
  const os::unsealed writable{&mapped, sizeof mapped};
  if (top > mapped.end && map_for_safe({mapped.end, top - mapped.end})) mapped.end = top;
  if (bottom < mapped.begin && map_for_safe({bottom, mapped.begin - bottom})) mapped.begin = bottom;
  return mapped.begin <= bottom && mapped.end >= top;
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
  if (top + granule_size > process().safe.end()) return 0;
  count = (top - origin) / granule_size;
  const word bottom = round_down(origin - count * sizeof(span), arch::huge_page_size);
  // A granule at each end stays closed, so that nothing runs out of SAFE into a neighbour.
  if (!extend_safe(bottom - granule_size, top + granule_size)) return 0;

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

// For as much as the machine has memory. Nothing is mapped until the first allocation.
[[gnu::cold]] inline void place_safe(process_state& state) {
  constexpr std::size_t huge = arch::huge_page_size;
  const auto directory_for = [](std::size_t size) {
    return round_up(size / granule_size * sizeof(span), huge);
  };
  const std::size_t capacity = os::memory_of_machine();
  state.safe = os::window::claim_or_reserve(directory_for(capacity) + capacity + 4 * huge, 6 * huge);
  if (state.safe.size == 0)
    os::refuse_to_start("there is no address space for the SAFE heap. Raise RLIMIT_AS (ulimit -v).");
  // The origin lies inside a huge page, so that a small heap and its directory share one.
  const word start = round_up(state.safe.begin + huge, huge) + directory_for(state.safe.size);
  state.heap_origin = start + 2 * granule_size;
  const address_range page = os::map_guarded(sizeof(safe_extent));
  state.safe_mapped = new (page.data()) safe_extent{start, start};
  os::must_protect(page, PROT_READ);
  os::search_for_pointers(state.safe);
}

}  // namespace compart::detail
#pragma GCC visibility pop
