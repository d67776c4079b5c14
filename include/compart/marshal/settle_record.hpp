#pragma once

#include <cstring>

#include <compart/describe/values.hpp>
#include <compart/marshal/accept.hpp>
#include <compart/marshal/ledger.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Checks a struct that the library has had, and gives it back to the application.
class record_settler {
 public:
  record_settler(ledger& ledger, loan& lent)
      : ledger_{ledger},
        lent_{lent},
        fields_{lent.what->means.layout->fields},
        before_{fields_.items, lent.before},
        as_lent_{fields_.items, lent.lent},
        after_{fields_.items, bytes_} {}

  void settle() {
    // Read once: a thread of the library may still be writing.
    std::memcpy(bytes_, bytes_at(lent_.view), lent_.size);
    bool translated = false;
    fields_.for_each_pointer([&](const field& item) {
      const word pointer = settle_field(item);
      translated |= pointer != after_.pointer(item);
      store_word(bytes_ + item.offset, pointer);
    });
    if (translated || lent_.is_copy()) std::memcpy(bytes_at(lent_.original), bytes_, lent_.size);
    if (const std::uint8_t done = lent_.what->means.finished; done != no_sibling) {
      lent_.finished = load_integer(bytes_ + fields_.items[done].offset, fields_.items[done].type) != 0;
    }
  }

 private:
  // Returns the pointer that the application should see.
  word settle_field(const field& item) {
    const word pointer = after_.pointer(item);
    const bool same_pointer = pointer == as_lent_.pointer(item);
    if (item.means.moves != cursor::none) {
      if (loan* buffer = buffer_of(item)) return settle_cursor(item, *buffer);
    }
    if (same_pointer && same_length(item, before_)) return before_.pointer(item);
    return settle_changed_field(item, pointer);
  }

  [[nodiscard]] bool same_length(const field& item, const siblings& other) const {
    const std::uint8_t length = item.means.length.first, position = item.means.position;
    return (length == no_sibling || after_.number(length) == other.number(length)) &&
           (position == no_sibling || after_.number(position) == other.number(position));
  }

  [[gnu::noinline]] word settle_changed_field(const field& item, word pointer) {
    if (const loan* origin = copied_struct()) {
      const siblings theirs{fields_.items, origin->lent};
      if (pointer == theirs.pointer(item) && same_length(item, theirs))
        return load_word(origin->before + item.offset);
    }
    const shape& means = item.means;
    if (means.moves != cursor::none) return settle_moved_cursor(item);
    if (means.is == kind::callback && ledger_.made_by == caller::application) {
      // A library may fill in a hook that was left null with one of its own, which then runs inside.
      if (pointer != 0 && ((before_.pointer(item) != 0 && flows_in(lent_.what->means.way)) ||
                           !ledger_.is_library_code(pointer))) {
        failed_check("{} holds a callback, and was overwritten", label(item).c_str());
      }
      // A handle keeps its own copy of the library loaded.
      if (lent_.what->means.is != kind::handle) keep_code_loaded(pointer);
      return pointer;
    }
    if (means.is == kind::buffer && means.lasts == lifetime::call && !same_length(item, before_)) {
      failed_check("the length of {} was changed", label(item).c_str());
    }
    return accept(ledger_, item, pointer, after_);
  }

  [[nodiscard]] const loan* copied_struct() const {
    const std::uint8_t origin = lent_.what->means.origin;
    return ledger_.find([&](const loan& each) {
      return each.of == loan::type::record && each.what == each.argument && each.what->index == origin;
    });
  }

  [[nodiscard]] loan* buffer_of(const field& item) const {
    loan* each = ledger_.first;
    while (each != nullptr && (each->parent != &lent_ || each->what != &item)) each = each->next;
    return each;
  }

  word settle_cursor(const field& item, loan& buffer) {
    const shape& means = item.means;
    const std::size_t capacity = before_.number(means.length.first), left = after_.number(means.length.first);
    const word moved = after_.pointer(item) - as_lent_.pointer(item);
    if (means.moves == cursor::advancing) {
      if (moved > std::min(capacity, buffer.size) || left != capacity - moved)
        return settle_moved_cursor(item);
      buffer.used = moved;
      return before_.pointer(item) + moved;
    }
    const std::size_t from = before_.number(means.position), to = after_.number(means.position);
    if (moved != 0 || left != capacity) refuse_cursor(item);
    // Going back is harmless in the application's own buffer, but a copy starts at the old position.
    if (to != from && (to > capacity || (buffer.is_copy() && to - from > buffer.size))) refuse_cursor(item);
    buffer.used = to > from ? to - from : 0;
    return before_.pointer(item);
  }

  // A cursor may also end up empty, or at the rest of a buffer that a callback supplied.
  [[gnu::cold]] word settle_moved_cursor(const field& item) {
    const word pointer = after_.pointer(item);
    const std::size_t left = after_.number(item.means.length.first);
    if (item.means.moves == cursor::advancing && item.means.way == flow::in) {
      if (pointer == 0 && left == 0) return 0;
      const loan* source = ledger_.find([&](const loan& each) {
        return each.from_callback && each.shows(pointer) && left == each.view + each.size - pointer;
      });
      if (source != nullptr) return source->translated(pointer);
    }
    // A call that streams one way only may use the other cursor as scratch, as inflateBack does.
    const flow streams = lent_.what->means.streams;
    if (streams == flow::none || flows_meet(streams, item.means.way)) refuse_cursor(item);
    return accept_memory(ledger_, item, {pointer, left}, false);
  }

  [[noreturn, gnu::cold]] void refuse_cursor(const field& item) const {
    const word pointer = after_.pointer(item);
    if (pointer != as_lent_.pointer(item) && in_safe(pointer)) refuse_pointer(item, pointer);
    failed_check("{} and its length no longer describe the buffer that was passed", label(item).c_str());
  }

  ledger& ledger_;
  loan& lent_;
  const field_list& fields_;
  siblings before_, as_lent_, after_;
  alignas(word) std::byte bytes_[largest_record];
};

}  // namespace compart::detail
#pragma GCC visibility pop
