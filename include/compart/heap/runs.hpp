#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include <compart/heap/region.hpp>

// Runs of whole granules. Free ones hold only zeros. Everything here needs the heap's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline granule& free_runs_like(std::size_t length) { return root().free_runs[std::bit_width(length)]; }

inline void list_free_run(granule first, std::uint32_t length, bool resident) {
  for (const granule end : {first + length - 1, first}) {
    span_of(end).kind = span::use::free_run;
    span_of(end).length = length;
    span_of(end).resident = resident;
  }
  link_span(free_runs_like(length), first);
}

// Lists a run as free, joined with its free neighbours.
[[gnu::noinline]] inline void add_free_run(granule first, std::uint32_t length, bool resident) {
  span_of(first).kind = span::use::free_run;  // what a second free of the same block finds
  const auto absorb = [&](granule neighbour) {
    unlink_span(free_runs_like(span_of(neighbour).length), neighbour);
    length += span_of(neighbour).length;
    resident |= span_of(neighbour).resident;
  };
  if (const granule after = first + length;
      after < root().granule_count && span_of(after).kind == span::use::free_run) {
    absorb(after);
  }
  if (const span& before = span_of(first - 1); before.kind == span::use::free_run) {
    first -= before.length;
    absorb(first);
  }
  list_free_run(first, length, resident);
}

// Gives back the pages within a range, and returns those. Splitting a huge page would slow every lock.
inline address_range discard_pages(address_range range) {
  const std::size_t unit = uses_page_lock() ? arch::huge_page_size : granule_size;
  const word first = round_up(range.begin, unit), last = round_down(range.end(), unit);
  const bool discarded = first < last && os::advise({first, last - first}, MADV_DONTNEED);
  return discarded ? address_range{first, last - first} : address_range{range.end(), 0};
}

// Some freed memory stays resident, or a loop that allocates and frees would fault it in every time.
inline constexpr std::size_t most_idle_bytes = std::size_t{4} << 20;

[[gnu::cold]] inline void discard_idle_runs() {
  for (const granule head : root().free_runs) {
    for (granule run = head; run != 0; run = span_of(run).next) {
      if (span_of(run).resident) discard_pages({start_of(run), span_of(run).length * granule_size});
      span_of(run).resident = false;
    }
  }
  root().idle_bytes = 0;
}

// Frees a run, of which the first `used` bytes may not be zero.
[[gnu::noinline]] inline void release_run(granule first, std::uint32_t length, std::size_t used) {
  const address_range run{start_of(first), length * granule_size};
  const address_range gone = run.size > most_idle_bytes ? discard_pages(run) : address_range{run.end(), 0};
  std::memset(run.data(), 0, std::min(used, gone.begin - run.begin));
  std::memset(bytes_at(gone.end()), 0, run.end() - gone.end());
  add_free_run(first, length, gone.size != run.size);
  root().idle_bytes += run.size - gone.size;
  if (root().idle_bytes > most_idle_bytes) discard_idle_runs();
}

inline granule find_free_run(std::uint32_t length) {
  // A few tries among runs of about the size; any run in a later list is long enough.
  constexpr int most_tries = 8;
  granule run = free_runs_like(length);
  for (int tries = 0; run != 0 && tries < most_tries; ++tries, run = span_of(run).next) {
    if (span_of(run).length >= length) return run;
  }
  for (const granule* list = &free_runs_like(length) + 1; list != std::end(root().free_runs); ++list) {
    if (*list != 0) return *list;
  }
  return 0;
}

// Adds granules until the last run is free and `length` long. Returns that run, or 0.
[[gnu::cold]] inline granule grow_heap(std::uint32_t length) {
  const granule old_count = root().granule_count;
  const span& last = span_of(old_count - 1);
  const granule first = old_count - (last.kind == span::use::free_run ? last.length : 0);
  if (old_count - first >= length) return first;
  const auto new_count = static_cast<granule>(commit_granules(std::size_t{first} + length));
  if (new_count == 0) return 0;
  root().granule_count = new_count;
  add_free_run(old_count, new_count - old_count, false);
  return first;
}

// Returns 0 if the heap is exhausted.
[[gnu::noinline]] inline granule take_run(std::uint32_t length, span::use kind) {
  granule first = find_free_run(length);
  if (first == 0) first = grow_heap(length);
  if (first == 0) return 0;
  const span run = span_of(first);
  unlink_span(free_runs_like(run.length), first);
  if (run.length > length) list_free_run(first + length, run.length - length, run.resident);
  if (run.resident) root().idle_bytes -= std::min(root().idle_bytes, length * granule_size);
  for (granule inner = first + 1; inner < first + length; ++inner) span_of(inner).kind = span::use::interior;
  for (granule inner = first; inner < first + length; ++inner) span_of(inner).previous = first;
  span_of(first).kind = kind;
  span_of(first).length = length;
  return first;
}

[[gnu::cold]] inline bool create_heap() {
  const auto count = static_cast<granule>(commit_granules(2));
  if (count == 0) return false;
  root().granule_count = count;
  add_free_run(1, count - 1, false);
  return true;
}

}  // namespace compart::detail
#pragma GCC visibility pop
