#pragma once

#include <compart/marshal/indirect.hpp>
#include <compart/marshal/twin_cursor.hpp>
#include <compart/marshal/twin_walk.hpp>

// Brings the application's changes to the library's copies.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class twin_push : public twin_walk {
 public:
  using twin_walk::twin_walk;

  void run() {
    const field* const argument = ledger_.argument;
    while (twin* each = next()) {
      if (!each->form.is_flat()) {
        push_with_pointers(*each);
      } else if (!each->is_librarys || (flows_out(each->what->means.way) && !each->is_new)) {
        push_flat(*each);
      }
    }
    ledger_.argument = argument;
  }

 private:
  void push_with_pointers(twin& each) {
    const std::size_t size = each.form.size;
    // The library would have faulted only if it had looked.
    if (!until_fault([&] { std::memcpy(each.incoming(), bytes_at(each.original), size); }) ||
        (each.is_new && each.is_librarys))
      return;
    const word pointers = each.form.has_rows ? 0 : pointers_of(each, each.incoming(), each.shown());
    const bool is_new = std::exchange(each.is_new, false),
               is_output = is_new && each.what->means.way == flow::out;
    if (is_output) {
      std::memcpy(each.shown(), each.incoming(), size);
      fill_with_marker(each.given(), size, each.marker = new_marker(ledger_));
    }
    std::memcpy(each.outgoing(), each.given(), size);
    const bool renews = std::exchange(each.is_attached, false) || is_new;
    if (each.form.has_rows) {
      for (std::size_t offset = 0; offset < size; offset += sizeof(word)) {
        const word row = load_word(each.incoming() + offset);
        store_word(each.outgoing() + offset, lend(*each.what, row, row_of(each)).bits);
        store_word(each.shown() + offset, row);
      }
    } else {
      for (std::size_t offset = 0; offset < size; offset += each.form.type->size)
        push_struct(each, offset, pointers, is_new, renews);
    }
    copy_changes(each.outgoing(), each.incoming(), each.shown(), size);
    const address_range changed =
        is_new ? address_range{0, size} : differing_part(each.outgoing(), each.given(), size);
    std::memcpy(each.given() + changed.begin, each.outgoing() + changed.begin, changed.size);
    write_to_library(each, each.given(), changed);
  }

  // Leaves the incoming and shown pointers the same, so that only numbers differ afterwards.
  void push_struct(twin& each, std::size_t offset, word pointers, bool is_new, bool renews) {
    const field_list& fields = each.form.type->fields;
    const siblings now{fields, each.incoming() + offset};
    fields.for_each_in(pointers, [&](const field& item) {
      if (now.is_overlaid(item)) return;
      std::byte* const given = each.outgoing() + offset + item.offset;
      std::byte* const shown = each.shown() + offset + item.offset;
      const bool has_changed = is_new || now.pointer(item) != load_word(shown);
      // The application's struct holds garbage in what the library is to fill in.
      const bool is_unset = each.marker != 0 && !item.means.is_kept;
      if (!is_unset && now.has(item) && is_wanted(item, now)) {
        store_word(given, push_field(each, item, now, load_word(given),
                                     has_changed || load_word(given) == not_yielded, renews));
      } else if (has_changed) {
        store_word(given, is_unset || now.pointer(item) != 0 ? not_yielded : 0);
      }
      store_word(shown, now.pointer(item));
    });
  }

  [[nodiscard]] bool is_wanted(const field& item, const siblings& now) const {
    return is_used(item) || now.pointer(item) == 0;
  }

  word push_field(twin& each, const field& item, const siblings& now, word given, bool has_changed,
                  bool renews) {
    const shape& means = item.means;
    const word pointer = now.pointer(item);
    ledger_.argument = &item;
    if (means.is_synced)
      return pointer != 0 ? lend(item, pointer, form_of(item, now, each.form.type), has_changed).bits : 0;
    if (means.moves != cursor::none)
      return push_cursor(ledger_, each, item, now, callback_streams(flow::in)).bits;
    if (means.is == kind::callback || means.is == kind::user_data)
      return has_changed || renews ? lend_with_grant(each, item, now) : given;
    if (!has_changed) return given;
    if (means.lasts != lifetime::call) return not_yielded;
    if (flows_out(means.way))
      ledger_.refuse(item, "it is an output in a synced struct, and has to be synced too");
    if (each.form.size == each.form.type->size)
      ledger_.spare_loans.recycle(
          take_from(each.loans, [&](const loan& lent) { return lent.argument == &item; }));
    const word lent = detail::lend(ledger_, item, pointer, now).bits;
    prepend(each.loans, take_from(ledger_.loans, [&](const loan& made) { return made.argument == &item; }));
    return lent;
  }

  word lend_with_grant(const twin& each, const field& item, const siblings& now) {
    if (item.means.is == kind::user_data && !item.means.is_kept) return now.pointer(item);
    if (const callback_registry::entry* known = process().callbacks->behind(now.pointer(item));
        known != nullptr && known->method.what != nullptr)
      return memory_.function_for(known->function).bits;
    const word lent = lend_element(ledger_, item, now.pointer(item), now).bits;
    // Two structs of one type may be in use at once.
    if (ledger_.grants != nullptr && ledger_.grants->what == &item)
      ledger_.grants->key = address_of(each.what);
    return lent;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
