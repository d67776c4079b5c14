#pragma once

#include <compart/heap/allocator.hpp>
#include <compart/marshal/ledger.hpp>

// Which of the application's memory a library gets a copy of.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Whether the library could not use the original.
inline bool is_hidden(const ledger& ledger, const field& what, word pointer, flow way) {
  if (ledger.memory->can_reach(pointer, way))
    return pointer - address_of(ledger.scratch) < sizeof ledger.scratch;
  if (ledger.made_by == caller::library && in_safe(pointer) &&
      !(way == flow::in && process().access == library_access::read)) [[unlikely]] {
    // Copying for a library would hand it whatever it pointed at.
    os::text<256> passed;
    passed.add("{} that it passed to {}", label(what).c_str(), site_of(ledger.frame).function);
    points_into_safe(ledger.frame->outer, passed.c_str(), pointer);
  }
  return true;
}

// What the call may free could not be copied back.
inline bool needs_copy(const ledger& ledger, const field& what, word pointer, flow way) {
  return is_hidden(ledger, what, pointer, way) ||
         (ledger.memory->guards_outputs && flows_out(way) && !what.means.frees_handed_over);
}

// A library may leave any address in a buffer of no bytes, as minizip does for an empty file.
inline bool needs_copy(const ledger& ledger, const field& what, address_range buffer, flow way) {
  if (buffer.size == 0 && ledger.made_by == caller::library && in_safe(buffer.begin)) [[unlikely]]
    return false;
  return needs_copy(ledger, what, buffer.begin, way);
}

[[gnu::cold]] inline void say_unguarded(const ledger& ledger, const field& what, const char* reason) {
  static constinit std::atomic<bool> is_said;
  if (is_said.exchange(true)) return;
  os::say("{} gets {} with no guard page after it: {}. This is said once.", site_of(ledger.frame).function,
          label(what).c_str(), reason);
}

// A buffer that the library can reach does without a copy that would be wrong, or that cannot be made.
[[gnu::noinline]] inline bool can_copy(const ledger& ledger, const field& what, word pointer,
                                       std::size_t size) {
  const bool is_unknown = size == words::unknown_length && what.means.length.from == amount::source::computed;
  const char* reason = is_unknown ? "its length is not known" : nullptr;
  if (!ledger.memory->can_reach(pointer)) {
    if (is_unknown) ledger.refuse(what, reason);
    return true;
  }
  if (!is_unknown && size > process().safe.size) reason = "its length is more than the machine's memory";
  if (what.means.stays_in_place) reason = "the library goes on using it after the call";
  if (reason != nullptr) say_unguarded(ledger, what, reason);
  return reason == nullptr;
}

// A length cannot take a copy from one block of SAFE into the next, or from SHARED into SAFE.
[[gnu::noinline]] inline std::size_t within_bounds(word pointer, std::size_t size) {
  const word start = process().safe_mapped->range().begin;
  return pointer < start && !in_safe(pointer) ? std::min(size, start - pointer) : within_block(pointer, size);
}

[[gnu::noinline]] inline void open_copy(ledger& ledger, loan& lent, placement where) {
  lent.copy = ledger.memory->lend(lent.size, where);
  lent.lie_in(lent.copy);
}

// For the contents of buffers.
inline void count_copied(const ledger& ledger, std::size_t size) {
  ledger.frame->counters_of(site_of(ledger.frame)).bytes_copied.add(size);
}

// How much of a buffer can be read.
[[gnu::cold]] inline std::size_t readable_part(address_range buffer) {
  volatile word next = buffer.begin;
  until_fault([&] {
    while (buffer.contains(next)) {
      arch::touch(next);
      next = round_down(next, arch::page_size) + arch::page_size;
    }
  });
  return std::min(next - buffer.begin, buffer.size);
}

// The library itself would have faulted on such a buffer.
template <class Copy>
void copy_or_reject(const ledger& ledger, const field& what, const char* access, Copy copy) {
  if (until_fault(copy)) return;
  const os::text<96> name = label(what);
  const char* text = name.c_str();
  ledger.reject(violation_kind::crash, 0, "crash on {} of {}, which leads to memory that cannot be used",
                fmt::make_format_args(access, text));
}

// Says that the application is about to get part of a loan's copy.
inline void note_taken(const ledger& ledger, const loan& lent, std::size_t offset, std::size_t size) {
  if (!ledger.memory->is_isolated()) return;
  ledger.memory->note_taken(
      {taken_data::form::bytes, *lent.what, lent.view, offset, bytes_in(lent.bytes + offset, size)});
}

}  // namespace compart::detail
#pragma GCC visibility pop
