#pragma once

#include <algorithm>
#include <cstring>

#include <compart/describe/values.hpp>
#include <compart/heap/allocator.hpp>
#include <compart/marshal/callback_registry.hpp>
#include <compart/marshal/copying.hpp>
#include <compart/marshal/hooks.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/marshal/rows.hpp>

// From the application to the library: what lies in SAFE is copied, and callbacks become stubs.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A stream's input is copied anew for each call, unless more than this is left. Then the copy stays with the
// handle, and only this much of it is compared with the original before each call.
inline constexpr std::size_t input_lookahead = std::size_t{32} << 10;

class lender {
 public:
  lender(ledger& ledger, const field& argument) : ledger_{ledger}, argument_{argument} {}

  // Returns what the library gets in place of a pointer.
  word lend(const field& what, word pointer, const siblings& around, loan* parent = nullptr) {
    if (pointer == 0) return 0;
    return what.means.behind == indirection::none ? lend_element(what, pointer, around, parent)
                                                  : lend_indirect(what, pointer, around, parent);
  }

  // The same past any indirection.
  [[gnu::noinline]] word lend_element(const field& what, word pointer, const siblings& around,
                                      loan* parent = nullptr) {
    const shape& means = what.means;
    ledger_.has_kept |= means.is_kept;
    switch (means.is) {
      case kind::buffer:
        if (means.has_record && means.layout->fields.pointers != 0)
          return lend_structs(what, pointer, around);
        return lend_bytes(what, pointer, around.size(what, means.length), means.way, parent).view;
      case kind::text:
      case kind::path:
      case kind::format: return means.lasts == lifetime::call ? lend_text(what, pointer, parent) : pointer;
      case kind::record: return lend_record(what, pointer, 0);
      case kind::handle: return lend_handle(what, pointer);
      case kind::callback: return lend_callback(what, pointer);
      case kind::user_data:
        // Remembered, so that a callback may be given this pointer into SAFE and no other.
        if (in_safe(pointer) && ledger_.made_by == caller::application) {
          ledger_.add(loan::type::user_data, what, argument_, parent, pointer, 0);
        }
        return pointer;
      default: return pointer;
    }
  }

  // `shadow` is the stable copy to use, if the struct has one.
  [[gnu::noinline]] word lend_record(const field& what, word pointer, word shadow) {
    const record& type = *what.means.layout;
    const flow way = what.means.way;
    loan& lent = ledger_.add(loan::type::record, what, argument_, nullptr, pointer, type.size);
    const bool hidden = is_hidden(ledger_, what, pointer, way);
    if (hidden && !flows_in(way)) {
      std::memset(lent.before, 0, type.size);
    } else {
      std::memcpy(lent.before, bytes_at(pointer), type.size);
    }
    std::memcpy(lent.lent, lent.before, type.size);
    const bool changed = flows_in(way) && lend_fields(lent);

    lent.written = flows_out(way);
    if (shadow != 0) {
      lent.view = shadow;
    } else if (hidden && what.means.finished != no_sibling) {
      lent.view = make_shadow(type.size);
      lent.owns_shadow = true;
    } else if (hidden || (changed && !lent.written)) {
      lent.view = lent.copy.open(type.size);
    }
    if (changed || lent.is_copy()) std::memcpy(bytes_at(lent.view), lent.lent, type.size);
    return lent.view;
  }

  // For a struct that the application will not look at again.
  [[gnu::noinline]] void lend_in_place(const record& type, std::byte* bytes) {
    const siblings around{type.fields.items, bytes};
    type.fields.for_each_pointer([&](const field& item) {
      store_word(bytes + item.offset, lend(item, around.pointer(item), around));
    });
  }

 private:
  loan& lend_bytes(const field& what, word pointer, std::size_t size, flow way, loan* parent) {
    loan& lent = ledger_.add(loan::type::bytes, what, argument_, parent, pointer, size);
    lent.written = flows_out(way);
    if (needs_copy(ledger_, what, pointer, way) && can_copy(ledger_, what, pointer, size)) copy(lent, way);
    return lent;
  }

  // An array of structs that the library only reads.
  [[gnu::noinline]] word lend_structs(const field& what, word pointer, const siblings& around) {
    const record& type = *what.means.layout;
    is_hidden(ledger_, what, pointer, flow::in);
    loan& lent = ledger_.add(loan::type::bytes, what, argument_, nullptr, pointer,
                             around.size(what, what.means.length));
    copy(lent, flow::in);
    for (std::size_t offset = 0; offset + type.size <= lent.size; offset += type.size)
      lend_in_place(type, bytes_at(lent.view + offset));
    return lent.view;
  }

  [[gnu::noinline]] static void copy(loan& lent, flow way) {
    lent.size = within_block(lent.original, lent.size);
    lent.view = lent.copy.open(lent.size);
    if (flows_in(way)) copy_counted(bytes_at(lent.view), bytes_at(lent.original), lent.size);
  }

  word lend_text(const field& what, word pointer, loan* parent) {
    if (!in_safe(pointer)) return pointer;
    const auto* text = reinterpret_cast<const char*>(pointer);
    return lend_bytes(what, pointer, strnlen(text, within_block(pointer, SIZE_MAX)) + 1, flow::in, parent)
        .view;
  }

  [[nodiscard]] word lend_callback(const field& what, word function) const {
    const signature& type = *what.means.called;
    if (ledger_.made_by != caller::application && !type.returns) {
      os::die(
          "{} takes a function that jumps, so another wrapped library cannot call it: the jump would cross "
          "the gate.",
          ledger_.function->name);
    }
    if (ledger_.made_by != caller::application || ledger_.is_library_code(function)) return function;
    if (ledger_.resources != nullptr && frees_blocks(type)) ledger_.resources->free_hook = {function, &type};
    return process().callbacks->stub_for(function, type, ledger_.numbered_stub);
  }

  word lend_handle(const field& what, word pointer) {
    const shape& means = what.means;
    const bool is_subject = ledger_.subject.what == nullptr;
    handle_record* known = find_handle(pointer);
    if (!is_subject && means.part == role::destroys) end_handle(std::exchange(known, nullptr));
    if (is_subject) ledger_.subject = {&what, pointer, known, false};
    if (is_subject && known != nullptr && means.part == role::destroys) {
      // Once the library has freed the handle, another thread may get the same address.
      process().handles->remove(*known);
      ledger_.subject.detached = true;
    }
    if (means.layout->library_owned) return pointer;

    if (is_subject && means.part == role::creates && is_hidden(ledger_, what, pointer, flow::both)) {
      ledger_.subject.is_new = known == nullptr;
      known = &ledger_.subject_record();
      if (known->shadow.size == 0) known->shadow = {make_shadow(means.layout->size), means.layout->size};
    }
    const word view = lend_record(what, pointer, known != nullptr ? known->shadow.begin : 0);
    if (is_subject && known != nullptr && means.streams != flow::none) lend_kept_records(*known);
    return view;
  }

  // A kept struct that the library is still filling in is lent again for each streaming call.
  [[gnu::noinline]] void lend_kept_records(handle_record& known) {
    for (kept_argument*& kept : known.kept) {
      if (kept == nullptr || kept->argument->means.finished == no_sibling) continue;
      const loan& first = *kept->loans;
      lender{ledger_, *kept->argument}.lend_record(*first.what, first.original,
                                                   first.is_copy() ? first.view : 0);
    }
  }

  // Returns whether any field had to change.
  bool lend_fields(loan& owner) {
    const shape& means = owner.what->means;
    const field_list& fields = means.layout->fields;
    const siblings around{fields.items, owner.before};
    // A handle's buffers may be garbage except in the calls that stream.
    const flow streams = means.is == kind::handle ? means.streams : flow::both;
    bool changed = false;
    fields.for_each_pointer([&](const field& item) {
      const word pointer = around.pointer(item);
      if (pointer == 0 || item.means.lasts != lifetime::call) return;
      word view = pointer;
      if (item.means.moves == cursor::none) {
        view = lend(item, pointer, around, &owner);
      } else if (flows_meet(streams, item.means.way)) {
        view = lend_cursor(item, pointer, around, owner);
      }
      store_word(owner.lent + item.offset, view);
      changed |= view != pointer;
    });
    return changed;
  }

  // Only the part from the cursor on is lent.
  word lend_cursor(const field& what, word pointer, const siblings& around, loan& owner) {
    const shape& means = what.means;
    const std::size_t size = around.number(means.length.first);
    const std::size_t skipped =
        means.moves == cursor::positioned ? std::min(size, around.number(means.position)) : 0;
    const word start = pointer + skipped;
    if (handle_record* known = ledger_.subject.record;
        known != nullptr && needs_copy(ledger_, what, start, means.way)) {
      if (known->pins_buffers) {
        do_without_copy(
            ledger_, what, start,
            "this handle was told that its buffers stay in place between calls, and copies do not");
        loan& lent = ledger_.add(loan::type::bytes, what, argument_, &owner, start, size - skipped);
        lent.written = flows_out(means.way);
        return pointer;
      }
      if (loan* pending = resume_input(*known, what, start, size - skipped)) {
        pending->parent = &owner;
        pending->argument = &argument_;
        return ledger_.adopt(*pending).view - skipped;
      }
    }
    return lend_bytes(what, start, size - skipped, means.way, &owner).view - skipped;
  }

  // The copy that an earlier call left unfinished, if this call goes on where that one stopped.
  loan* resume_input(handle_record& known, const field& what, word start, std::size_t size) {
    loan* pending = known.pending_input;
    if (pending == nullptr || what.means.way != flow::in) return nullptr;
    known.pending_input = nullptr;
    if (pending->original == start && size <= pending->size && size == within_block(start, size) &&
        std::memcmp(bytes_at(pending->view), bytes_at(start), std::min(size, input_lookahead)) == 0) {
      pending->what = &what;
      pending->carried_over = true;
      pending->used = 0;
      return pending;
    }
    ledger_.recycle(pending);
    return nullptr;
  }

  [[gnu::noinline]] word lend_indirect(const field& what, word pointer, const siblings& around,
                                       loan* parent) {
    const shape& means = what.means;
    const bool hidden =
        is_hidden(ledger_, what, pointer, means.behind == indirection::array ? flow::in : flow::both);
    if (means.behind != indirection::array) {
      loan& slot = ledger_.add(loan::type::slot, what, argument_, parent, pointer, sizeof(word));
      const word element = means.behind == indirection::through ? load_word(bytes_at(pointer)) : 0;
      store_word(slot.before, element);
      // What a library yields is told from what it left alone by a value that no pointer has.
      store_word(slot.lent, means.behind == indirection::yields ? ~word{0}
                            : element != 0                      ? lend_element(what, element, around, parent)
                                                                : 0);
      slot.view = slot.copy.open(sizeof(word));
      std::memcpy(bytes_at(slot.view), slot.lent, sizeof(word));
      return slot.view;
    }

    const auto* elements = reinterpret_cast<const word*>(pointer);
    std::size_t count = array_count(means.array_length, elements, around);
    if (hidden) count = within_block(pointer, saturated_product(count, sizeof(word))) / sizeof(word);
    if (means.is == kind::buffer)
      return lend_rows(what, pointer, {elements, count}, around.size(what, means.length));
    word* view = nullptr;
    const auto open_view = [&] {
      loan& array = ledger_.add(loan::type::bytes, what, argument_, parent, pointer, count * sizeof(word));
      array.view = array.copy.open(array.size);
      return static_cast<word*>(std::memcpy(bytes_at(array.view), elements, array.size));
    };
    if (hidden) view = open_view();
    for (std::size_t index = 0; index < count; ++index) {
      const word element = elements[index];
      const bool passes = element == 0 || (means.is != kind::callback && !in_safe(element));
      const word lent = passes ? element : lend_element(what, element, around, parent);
      if (lent == element) continue;
      if (view == nullptr) view = open_view();
      view[index] = lent;
    }
    return view != nullptr ? address_of(view) : pointer;
  }

  word lend_rows(const field& what, word pointer, std::span<const word> rows, std::size_t row_size) {
    word copied = in_safe(pointer) ? pointer : 0;  // one that has to be, in SAFE if any is
    for (const word row : rows) {
      if (row != 0 && needs_copy(ledger_, what, row, what.means.way) && !in_safe(copied)) copied = row;
    }
    const std::size_t size = saturated_product(rows.size(), row_size);
    if (copied == 0 || !can_copy(ledger_, what, copied, size)) return pointer;
    if (size > process().safe.size)
      do_without_copy(ledger_, what, copied, "its rows are more than the machine's memory");
    loan& lent = ledger_.add(loan::type::rows, what, argument_, nullptr, pointer, 0);
    lent.written = flows_out(what.means.way);
    copy_rows(lent, rows.size(), row_size);
    return lent.view;
  }

  ledger& ledger_;
  const field& argument_;
};

// Fills in what the library gets for each of the ledger's values.
inline void lend_arguments(ledger& ledger, word* lent) {
  const field_list& parameters = ledger.function->parameters;
  const siblings around = parameters_of(*ledger.function, ledger.values);
  for (std::size_t index = 0; index < parameters.count; ++index) lent[index] = ledger.values[index];
  parameters.for_each_pointer([&](const field& item) {
    lent[item.index] = lender{ledger, item}.lend(item, ledger.values[item.index], around);
    // Without its optional length, nobody would know how much of a copy to bring back.
    const std::uint8_t length = item.means.used_length.first;
    if (length != no_sibling && ledger.values[length] == 0 && length > item.index &&
        parameters.items[length].means.is == kind::buffer && item.means.length.first != length) {
      loan& scratch = ledger.add(loan::type::bytes, parameters.items[length], item, nullptr, 0, 0);
      ledger.values[length] = scratch.copy.open(parameters.items[length].element.size);
    }
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop
