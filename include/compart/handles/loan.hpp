#pragma once

#include <cstdlib>
#include <span>

#include <compart/describe/signature.hpp>
#include <compart/handles/room.hpp>
#include <compart/runtime/private_memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Takes the members that match out of a list, as a list in the same order.
template <class Member, class Match>
Member* take_from(Member*& first, Match match) {
  Member *taken = nullptr, **end = &taken;
  for (Member** link = &first; *link != nullptr;) {
    if (Member* each = *link; match(*each)) {
      *link = std::exchange(each->next, nullptr);
      *std::exchange(end, &each->next) = each;
    } else {
      link = &each->next;
    }
  }
  return taken;
}

template <class Member, class Match>
Member* find_in(Member* first, Match match) {
  while (first != nullptr && !match(*first)) first = first->next;
  return first;
}

template <class Member>
void prepend(Member*& first, Member* list) {
  if (list == nullptr) return;
  Member* last = list;
  while (last->next != nullptr) last = last->next;
  last->next = std::exchange(first, list);
}

// A piece of the application's memory that a library has been given, itself or as a copy.
struct loan {
  enum class type : std::uint8_t { bytes, rows, record, slot, token };

  struct status {
    bool written = false;        // by the library
    bool from_callback = false;  // lasts until that callback answers again
    bool carried_over = false;   // a stream's input, copied by an earlier call
    bool finished = false;       // a kept struct that is filled in
    bool cut = false;            // there was no room for all of it
    bool handed_over = false;    // the library takes itself to own it
    bool freed = false;          // some of the original has gone to a free hook
  };

  type of;
  status is;
  const field* what;
  const field* argument;  // the parameter that it came through
  loan* parent;           // the struct that points to it
  loan* next;
  word original;
  library_address view;
  std::byte* bytes;  // where we find the copy; null if there is none
  std::size_t size;
  std::size_t used;  // how much of it the library read or wrote
  word marker;       // what an output's copy was filled with, if not zero
  room copy;         // empty if the copy lies in something that lasts longer
  std::span<word> rows;
  std::size_t row_size;  // `used` is the distance between them
  // Of a struct or a slot: as the application passed it, and as the library got it.
  alignas(word) std::byte before[largest_record];
  alignas(word) std::byte lent[largest_record];

  [[nodiscard]] bool is_copy() const { return bytes != nullptr; }
  // An output that can be brought back at any time: its copy began as the original, or as a marker.
  [[nodiscard]] bool is_readable_midway() const {
    const shape& means = what->means;
    return is.written && parent == nullptr && (of == type::bytes || of == type::rows) &&
           (means.way == flow::both || (marker != 0 && !means.used_length.is_set()));
  }
  // One past the end counts, since a cursor may stop there.
  [[nodiscard]] bool shows(library_address address) const { return address - view <= size; }
  [[nodiscard]] word translated(library_address address) const { return original + (address - view); }

  void lie_in(const room& place) {
    view = place.address;
    bytes = place.bytes;
  }

  // The application's array of rows may be SHARED, so the library could change it.
  void make_room_for_rows(std::size_t count) {
    const std::size_t needed = count * sizeof(word);
    rows = {reinterpret_cast<word*>(needed > sizeof before ? map_private(needed).data() : before), count};
  }

  // The original of the copy, or of its row, that starts there. Each is given once; otherwise this is zero.
  word take_original(library_address start) {
    const std::size_t first_row = size - rows.size() * used, offset = start - view;
    word* found = offset == 0 ? &original : nullptr;
    if (of == type::rows && offset >= first_row && offset < size && (offset - first_row) % used == 0)
      found = &rows[(offset - first_row) / used];
    is.freed |= found != nullptr;
    return found != nullptr ? std::exchange(*found, 0) : 0;
  }

  void end() {
    copy.give_back();
    if (is.handed_over || !rows.empty()) end_rarely();
  }

 private:
  [[gnu::noinline]] void end_rarely() {
    // The library has freed only its copy.
    if (std::exchange(is.handed_over, false)) {
      for (const word row : rows) std::free(bytes_at(row));
      std::free(bytes_at(original));
    }
    if (rows.size_bytes() > sizeof before)
      os::unmap_guarded({address_of(rows.data()), round_up(rows.size_bytes(), arch::page_size)});
    rows = {};
  }
};

// A callback or user data that a library may name, although it could not have found it by itself.
struct grant {
  const field* what;
  word value;
  bool is_kept, is_answer;
  grant* next;
  word key = 0;

  void end() {}
};

template <class Member>
[[gnu::noinline]] void destroy_list(Member* first) {
  while (first != nullptr) {
    Member* ended = std::exchange(first, first->next);
    ended->end();
    destroy_private(ended);
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
