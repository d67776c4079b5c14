#pragma once

#include <bit>

#include <compart/marshal/ledger.hpp>

// An output that the library leaves alone has to stay as it was, and yet the library must not see what it
// held. So where no description says how much was written, the copy starts full of a random marker.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// No byte of it is ASCII or zero, so the end of a text is always exact.
inline word new_marker(ledger& ledger) {
  if (ledger.markers == 0) ledger.markers = static_cast<word>(os::now());
  word mixed = ledger.markers += 0x9E37'79B9'7F4A'7C15;  // SplitMix64
  mixed = (mixed ^ mixed >> 30) * 0xBF58'476D'1CE4'E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D0'49BB'1331'11EB;
  return (mixed ^ mixed >> 31) | 0x8080'8080'8080'8080;
}

inline std::byte marker_at(word marker, std::size_t offset) {
  return static_cast<std::byte>(marker >> 8 * (offset % sizeof marker));
}

[[gnu::noinline]] inline void fill_with_marker(std::byte* bytes, std::size_t size, word marker) {
  const std::size_t whole = round_down(size, sizeof marker);
  for (std::size_t offset = 0; offset < whole; offset += sizeof marker) store_word(bytes + offset, marker);
  for (std::size_t offset = whole; offset < size; ++offset) bytes[offset] = marker_at(marker, offset);
}

// The fewest bytes of a marker that are believed: inside an output, at its end, and after a failure.
inline constexpr std::size_t shortest_gap = 8, shortest_tail = 4, shortest_after_failure = 1;

struct marked_output {
  const std::byte* bytes;
  word marker;       // as it lies from the first of them
  std::size_t unit;  // the library writes whole elements
  std::size_t shortest_end;

  // Copies all but what still holds the marker, and returns how much that left out.
  [[gnu::noinline]] std::size_t copy_written(std::byte* to, std::size_t size) const {
    const auto is_marked = [&](std::size_t offset) { return bytes[offset] == marker_at(marker, offset); };
    std::size_t done = 0, left_out = 0;
    // Any run that counts covers one of these probes.
    for (std::size_t end = 0; end < size;) {
      std::size_t begin = std::min(end + shortest_tail, size) - 1;
      end = begin + 1;
      if (!is_marked(begin)) continue;
      while (begin != done && is_marked(begin - 1)) --begin;
      while (end != size && is_marked(end)) ++end;
      const std::size_t first = round_up(begin, unit), last = round_down(end, unit);
      if (last < first + (last == size ? shortest_end : shortest_gap)) continue;
      std::memcpy(to + done, bytes + done, first - done);
      left_out += last - first;
      done = last;
    }
    std::memcpy(to + done, bytes + done, size - done);
    return left_out;
  }
};

// Gives the fields that the library left alone their earlier values, and the padding too. Pointers keep the
// marker, which the caller compares.
[[gnu::cold, gnu::noinline]] inline void restore_unwritten_fields(const loan& lent, std::byte* answered,
                                                                  bool has_failed) {
  const field_list& fields = lent.what->means.layout->fields;
  alignas(word) std::byte merged[largest_record];
  std::memcpy(merged, lent.before, lent.size);
  const auto is_marked = [&](const field& item) {
    return std::memcmp(answered + item.offset, lent.lent + item.offset, item.type.size) == 0;
  };
  for (const field *first = fields.begin(), *last = first; first != fields.end(); first = last) {
    // Small fields count only together with their neighbours.
    std::size_t run = 0;
    for (; last != fields.end() && is_marked(*last); ++last) run += last->type.size;
    const bool is_left = run >= (has_failed ? shortest_after_failure : shortest_tail);
    for (last += last == first ? 1 : 0; first != last; ++first) {
      if (is_left && first->type.is != type_facts::category::pointer) continue;
      const std::size_t shortest = first->type.size > sizeof(word) ? shortest_gap : SIZE_MAX / 2;
      const word marker = std::rotr(lent.marker, static_cast<int>(8 * (first->offset % sizeof(word))));
      marked_output{answered + first->offset, marker, 1, shortest}.copy_written(merged + first->offset,
                                                                                first->type.size);
    }
  }
  std::memcpy(answered, merged, lent.size);
}

}  // namespace compart::detail
#pragma GCC visibility pop
