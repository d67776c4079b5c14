#pragma once

#include <cstring>

#include <compart/describe/values.hpp>
#include <compart/handles/record.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/marshal/lend.hpp>
#include <compart/marshal/settle.hpp>

// A short cut for the usual streaming call: nothing lies in SAFE, and the library only moves its cursors. It
// recognises that case and decides nothing else, so whatever is unusual goes to lend.hpp and settle.hpp.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline word word_in(const std::byte* bytes, unsigned index) {
  return load_word(bytes + index * sizeof(word));
}

inline bool needs_no_loans(const outline& fields, const std::byte* bytes, address_range library_code) {
  for (std::uint32_t left = fields.pointers; left != 0; left &= left - 1) {
    if (in_safe(word_in(bytes, lowest_bit(left)))) return false;
  }
  for (std::uint32_t left = fields.hooks; left != 0; left &= left - 1) {
    const word hook = word_in(bytes, lowest_bit(left));
    if (hook != 0 && !library_code.contains(hook)) return false;
  }
  return true;
}

inline bool moved_as_usual(const outline::cursor_place& cursor, const std::byte* before,
                           const std::byte* after) {
  const auto number = [&](const std::byte* bytes, std::size_t offset) {
    return load_integer(bytes + offset, {type_facts::category::integer, false, false, cursor.number_size});
  };
  const word start = load_word(before + cursor.pointer), moved = load_word(after + cursor.pointer) - start;
  const word capacity = number(before, cursor.length), left = number(after, cursor.length);
  if (cursor.moves == cursor::positioned) {
    return moved == 0 && left == capacity && number(after, cursor.position) <= capacity;
  }
  return moved <= capacity && left == capacity - moved && (start != 0 || moved == 0);
}

inline bool changed_as_usual(const outline& fields, const std::byte* before, const std::byte* after) {
  word changes = 0;
  for (std::uint32_t left = fields.fixed; left != 0; left &= left - 1) {
    changes |= word_in(before, lowest_bit(left)) ^ word_in(after, lowest_bit(left));
  }
  for (std::size_t index = 0; index < fields.cursor_count; ++index) {
    if (!moved_as_usual(fields.cursors[index], before, after)) return false;
  }
  return changes == 0;
}

// False if the call needs the whole path.
inline bool watch_arguments(ledger& ledger, const signature& function, const word* values,
                            address_range library_code) {
  ledger.watched_count = 0;
  for (std::uint32_t left = function.parameters.pointers; left != 0; left &= left - 1) {
    const unsigned index = lowest_bit(left);
    const shape& means = function.parameters.items[index].means;
    const word pointer = values[index];
    if (in_safe(pointer) || (means.is == kind::handle && find_handle(pointer) != nullptr)) return false;
    if (pointer == 0 || !means.has_record || means.layout->library_owned) continue;
    ledger::watched_record& watched = ledger.watched[ledger.watched_count++];
    watched.type = means.layout;
    watched.place = bytes_at(pointer);
    std::memcpy(watched.before, watched.place, watched.type->size);
    if (!needs_no_loans(watched.type->outlined, watched.before, library_code)) return false;
  }
  return true;
}

inline bool ended_as_usual(const ledger& ledger) {
  for (std::size_t index = 0; index < ledger.watched_count; ++index) {
    const ledger::watched_record& watched = ledger.watched[index];
    if (!changed_as_usual(watched.type->outlined, watched.before, watched.place)) return false;
  }
  return ledger.first == nullptr;
}

// Makes the loans that the call would have had, so that settle can judge it. The ledger must be open.
[[gnu::noinline]] inline void lend_in_hindsight(ledger& ledger) {
  const auto exchange = [&] {
    for (ledger::watched_record& watched : std::span{ledger.watched, ledger.watched_count}) {
      std::swap_ranges(watched.before, watched.before + watched.type->size, watched.place);
    }
  };
  word unused[most_parameters];
  exchange();
  lend_arguments(ledger, unused);
  exchange();
}

}  // namespace compart::detail
#pragma GCC visibility pop
