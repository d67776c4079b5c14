#pragma once

#include <compart/marshal/copying.hpp>
#include <compart/marshal/marker.hpp>

// Buffers and texts that the application lends.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A buffer may be garbage that the library never looks at. So its copy ends where it can no longer be read,
// and the library faults only if it would have without compart.
inline void copy_input(ledger& ledger, loan& lent, placement where) {
  const auto copy = [&] { std::memcpy(lent.bytes, bytes_at(lent.original), lent.size); };
  if (!until_fault(copy)) [[unlikely]] {
    lent.copy.give_back();
    lent.size = readable_part({lent.original, lent.size});
    open_copy(ledger, lent, where == placement::packed ? placement::before_guard : where);
    copy_or_reject(ledger, *lent.what, "read", copy);
  }
  count_copied(ledger, lent.size);
}

// Whether something other than a marker tells exactly how much of an output the library wrote.
inline bool is_measured(const loan& lent) {
  const shape& means = lent.what->means;
  if (means.moves != cursor::none) return true;
  return lent.parent == nullptr && means.used_length.is_set() && !means.holds_text &&
         means.used_length.from != amount::source::computed;
}

inline std::size_t marked_start(std::size_t size) { return std::min(size, std::size_t{64} << 10); }

[[gnu::noinline]] inline void make_copy(ledger& ledger, loan& lent, flow way) {
  library_memory& memory = *ledger.memory;
  const bool has_length = lent.what->means.length.is_set();
  const std::size_t most = memory.most_to_lend(within_bounds(lent.original, lent.size), way);
  lent.is.cut = most < within_bounds(lent.original, lent.size) && lent.size <= process().safe.size;
  lent.size = most;
  if (const library_address view =
          has_length ? memory.view_without_copy({lent.original, most}) : library_address{}) {
    lent.view = view;
    return;
  }

  const placement where = has_length ? placement::before_guard : placement::packed;
  open_copy(ledger, lent, where);
  if (!flows_in(way) && is_measured(lent)) {
    if (lent.what->means.used_length.first == no_sibling) return;
    // A call that fails may leave its length as it was, and that is then no count.
    fill_with_marker(lent.bytes, marked_start(lent.size), lent.marker = new_marker(ledger));
    return memory.note_given(lent.view, bytes_in(lent.bytes, marked_start(lent.size)), false);
  }
  // What the library could read anyway needs no marker.
  if (flows_in(way) || memory.can_reach(lent.original)) {
    if (in_safe(lent.original)) lent.copy.secret_bytes = lent.size;
    copy_input(ledger, lent, where);
  } else {
    fill_with_marker(lent.bytes, lent.size, lent.marker = new_marker(ledger));
  }
  memory.note_given(lent.view, bytes_in(lent.bytes, lent.size), false);
}

[[gnu::noinline]] inline loan& lend_bytes(ledger& ledger, const field& what, address_range buffer, flow way,
                                          loan* parent) {
  loan& lent = ledger.add(loan::type::bytes, what, parent, buffer.begin, buffer.size);
  lent.is.written = flows_out(way);
  if (needs_copy(ledger, what, buffer, way) && can_copy(ledger, what, buffer.begin, buffer.size))
    make_copy(ledger, lent, way);
  return lent;
}

inline library_address lend_text(ledger& ledger, const field& what, word pointer, loan* parent) {
  if (ledger.memory->can_reach(pointer)) return {pointer};
  if (what.means.lasts != lifetime::call) return {ledger.memory->is_isolated() ? 0 : pointer};
  // Garbage is lent as far as it can be read.
  std::size_t size = arch::page_size;
  until_fault([&] {
    size = strnlen(reinterpret_cast<const char*>(pointer), within_bounds(pointer, PTRDIFF_MAX)) + 1;
  });
  return lend_bytes(ledger, what, {pointer, size}, flow::in, parent).view;
}

// The library has stopped in the middle of an output, where its last byte may happen to be the marker's.
[[gnu::cold]] inline void ask_for_used_length(const ledger& ledger, const loan& lent) {
  static constinit std::atomic<bool> is_said;
  if (is_said.exchange(true)) return;
  os::say(
      "{} wrote only part of {}, and its description does not say how much, so the last byte may be lost "
      "unless it is ASCII. Add .used(length) to it. This is said once.",
      site_of(ledger.frame).function, label(*lent.what).c_str());
}

// Brings back what the library has written of the first `size` bytes.
[[gnu::noinline]] inline void copy_output(ledger& ledger, loan& lent, std::size_t size,
                                          bool has_failed = false) {
  if (!lent.is_copy()) return;
  if (lent.copy.bytes != nullptr && in_safe(lent.original))
    lent.copy.secret_bytes = std::max(lent.copy.secret_bytes, size);
  note_taken(ledger, lent, 0, size);
  const shape& means = lent.what->means;
  const bool has_length = means.used_length.is_set() || means.holds_text;
  const std::size_t shortest = has_failed && size == lent.size ? shortest_after_failure
                               : has_length                    ? shortest_gap
                                                               : shortest_tail;
  const marked_output output{lent.bytes, lent.marker, std::max<std::size_t>(lent.what->element.size, 1),
                             shortest};
  std::size_t left_out = 0;
  copy_or_reject(ledger, *lent.what, "write", [&] {
    lent.marker == 0 ? (void)std::memcpy(bytes_at(lent.original), lent.bytes, size)
                     : (void)(left_out = output.copy_written(bytes_at(lent.original), size));
  });
  count_copied(ledger, size - left_out);
  if (left_out != 0 && left_out != size && output.unit == 1 && !has_failed) ask_for_used_length(ledger, lent);
}

// It may hold zeros of its own, but a marker has none.
[[gnu::cold, gnu::noinline]] inline void settle_text(ledger& ledger, loan& lent) {
  const std::byte* text = lent.is_copy() ? lent.bytes : bytes_at(lent.original);
  const auto* last = static_cast<const std::byte*>(memrchr(text, 0, lent.used));
  if (last == nullptr) ledger.bad_result("{} has no terminating zero", label(*lent.what).c_str());
  if (!lent.is_copy() || !lent.is.written) return;
  const auto size = static_cast<std::size_t>(last - text);
  // The library may still be writing, so the end is ours.
  copy_output(ledger, lent, lent.marker != 0 ? size + 1 : lent.used);
  bytes_at(lent.original)[size] = {};
}

// A length that is only an output means nothing after a failure.
inline std::size_t used_size(const loan& lent, const siblings& around, bool has_failed) {
  const amount& used = lent.what->means.used_length;
  if (lent.parent != nullptr || lent.is.from_callback || !used.is_set()) return lent.size;
  const bool is_unset =
      has_failed && used.first != no_sibling && around.fields.items[used.first].means.way == flow::out;
  const std::size_t size = is_unset ? 0 : around.size(*lent.what, used);
  return size == words::unknown_length && used.from == amount::source::computed ? lent.size : size;
}

// If the end of the marked part is as it was, the library did not get that far.
inline void believe_length_or_marker(loan& lent, bool has_failed) {
  const std::size_t end = marked_start(lent.size);
  bool is_intact = has_failed && lent.used == lent.size && end >= shortest_gap;
  for (std::size_t offset = end - shortest_gap; is_intact && offset != end; ++offset)
    is_intact = lent.bytes[offset] == marker_at(lent.marker, offset);
  if (is_intact) {
    lent.used = end;
  } else {
    lent.marker = 0;
  }
}

inline void settle_bytes(ledger& ledger, loan& lent, const siblings& around, bool has_failed) {
  const shape& means = lent.what->means;
  if (means.moves == cursor::none) {
    lent.used = used_size(lent, around, has_failed);
    if (lent.used > lent.size) {
      ledger.bad_result("it claims to have used {} bytes of {}, which has {}", lent.used,
                        label(*lent.what).c_str(), lent.size);
    }
    if (means.holds_text && lent.used != 0) return settle_text(ledger, lent);
    if (lent.marker != 0 && is_measured(lent)) believe_length_or_marker(lent, has_failed);
  }
  if (lent.is.written && lent.is_copy()) copy_output(ledger, lent, lent.used, has_failed);
}

inline bool is_passed_struct(const shape& means) { return means.must_be_passed && means.is == kind::record; }

// Null unless the pointer leads into one that the library knows at another address, or that is in SAFE. Loans
// may overlap, and one may end where the next starts, so it is the one that goes on furthest.
inline const loan* loan_behind(ledger& ledger, const shape& means, library_address pointer) {
  const bool is_isolated = ledger.memory->is_isolated();
  const loan* longest = nullptr;
  const auto end_of = [](const loan& lent) { return lent.view.bits + lent.size; };
  const loan* exact = ledger.find_loan([&](const loan& each) {
    if (each.is.freed) return false;
    if (each.of == loan::type::rows) return means.behind == indirection::array && each.view == pointer;
    if (is_passed_struct(means))
      return each.of == loan::type::record && each.view == pointer && each.size == means.layout->size;
    if (each.shows(pointer) && (each.of == loan::type::bytes || !is_isolated) &&
        (each.view.bits != each.original || in_safe(each.original)) &&
        (longest == nullptr || end_of(each) > end_of(*longest)))
      longest = &each;
    return false;
  });
  if (exact != nullptr || longest == nullptr) return exact;
  // A copy in the libraries' heap may also end where a block of the library's own starts.
  const bool is_next_block = !is_isolated && end_of(*longest) == pointer.bits && longest->size != 0 &&
                             process().library_blocks->live_block(pointer.bits) != nullptr;
  return is_next_block ? nullptr : longest;
}

// Where a pointer into a loan leads in the original. Zero if it is into none, or the original would not do.
[[gnu::noinline]] inline word within_loan(ledger& ledger, const field& what, library_address pointer,
                                          const siblings& around, bool is_for_callback) {
  const shape& means = what.means;
  const bool is_isolated = ledger.memory->is_isolated();
  const loan* source = loan_behind(ledger, means, pointer);
  if (source == nullptr || means.lasts == lifetime::callers) return 0;
  if (source->of == loan::type::rows || is_passed_struct(means)) return source->original;
  // Pointers in the copy are not those in the original. What a callback writes, the library must see, and a
  // text that the library has written may never reach the original.
  const bool has_pointers =
      means.behind == indirection::array || (means.has_record && means.layout->fields.pointers != 0);
  if ((has_pointers && (is_isolated || source->of != loan::type::record)) ||
      (is_for_callback && means.is != kind::handle &&
       (flows_out(means.way) || (is_text(means.is) && source->is.written))))
    return 0;

  const std::size_t offset = pointer - source->view, room = source->size - offset;
  const word original = source->original + offset;
  const auto* text = reinterpret_cast<const char*>(is_isolated ? original : pointer.bits);
  const std::size_t size = is_text(means.is)          ? strnlen(text, room) + 1
                           : means.is == kind::buffer ? around.size(what, means.length)
                           : means.has_record         ? means.layout->size
                                                      : 0;
  if (size > room)
    ledger.bad_result("{} runs {} bytes past the end of the buffer that it points into", label(what).c_str(),
                      size - room);
  if (is_for_callback && source->of == loan::type::bytes && source->is.written && source->is_copy()) {
    note_taken(ledger, *source, offset, size);
    std::memcpy(bytes_at(original), source->bytes + offset, size);
    count_copied(ledger, size);
  }
  return original;
}

}  // namespace compart::detail
#pragma GCC visibility pop
