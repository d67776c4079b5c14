#pragma once

#include <compart/marshal/kinds.hpp>
#include <compart/marshal/rows.hpp>

// Pointers to pointers.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What a callee yields is told from what it left alone by a value that no pointer has.
inline constexpr word not_yielded = ~word{0};

// For `through` and `yields`.
[[gnu::cold, gnu::noinline]] inline library_address lend_slot(ledger& ledger, const field& what, word pointer,
                                                              const siblings& around, loan* parent) {
  is_hidden(ledger, what, pointer, flow::both);
  const word element = what.means.behind == indirection::through ? load_word(bytes_at(pointer)) : 0;
  const word given = what.means.behind == indirection::yields ? not_yielded
                     : element != 0 ? lend_element(ledger, what, element, around, parent).bits
                                    : 0;
  loan& slot = ledger.add(loan::type::slot, what, parent, pointer, sizeof(word));
  open_copy(ledger, slot, placement::packed);
  store_word(slot.lent, given);
  store_word(slot.bytes, given);
  ledger.memory->note_given(slot.view, bytes_in(slot.lent, sizeof given), true);
  return slot.view;
}

[[gnu::cold, gnu::noinline]] inline void settle_slot(ledger& ledger, const loan& slot,
                                                     const siblings& around) {
  const word element = *reinterpret_cast<const volatile word*>(slot.bytes);
  ledger.memory->note_taken(
      {taken_data::form::pointer, *slot.what, slot.view, 0, bytes_in(&element, sizeof element)});
  if (element == load_word(slot.lent)) return;
  if (slot.what->means.part == role::destroys && element != 0)
    ledger.bad_result("it changed {}, which it was to destroy", label(*slot.what).c_str());
  store_word(bytes_at(slot.original), accept(ledger, *slot.what, {element}, around));
}

[[gnu::cold, gnu::noinline]] inline library_address lend_array(ledger& ledger, const field& what,
                                                               word pointer, const siblings& around,
                                                               loan* parent) {
  const bool hidden = is_hidden(ledger, what, pointer, flow::in);
  const auto* elements = reinterpret_cast<const word*>(pointer);
  const std::size_t size =
      saturated_product(array_count(what.means.array_length, elements, around), sizeof(word));
  const std::size_t count = (hidden ? within_bounds(pointer, size) : size) / sizeof(word);
  if (what.means.is == kind::buffer) return lend_rows(ledger, what, {elements, count}, around);

  loan* array = nullptr;
  const auto open_array = [&] {
    array = &ledger.add(loan::type::record, what, parent, pointer, count * sizeof(word));
    open_copy(ledger, *array, placement::packed);
    std::memcpy(array->bytes, elements, array->size);
  };
  if (hidden) open_array();
  for (std::size_t index = 0; index < count; ++index) {
    const word element = elements[index];
    if (element == 0 || (what.means.is != kind::callback && ledger.memory->can_reach(element))) continue;
    const word lent = lend_element(ledger, what, element, around, parent).bits;
    if (array == nullptr && lent != element) open_array();
    if (array != nullptr) store_word(array->bytes + index * sizeof(word), lent);
  }
  if (array == nullptr) return {pointer};
  ledger.memory->note_given(array->view, bytes_in(array->bytes, array->size), true);
  return array->view;
}

}  // namespace compart::detail
#pragma GCC visibility pop
