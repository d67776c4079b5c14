#pragma once

#include <compart/marshal/cursor.hpp>
#include <compart/marshal/kinds.hpp>

// Structs that the application owns.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline word pointers_to_translate(const ledger& ledger, const field_list& fields) {
  return fields.pointers | (ledger.memory->is_isolated() ? fields.foreign : 0);
}

// For a struct that does not come back. The two may be the same.
[[gnu::cold, gnu::noinline]] inline void lend_pointers(ledger& ledger, const record& type,
                                                       const std::byte* original, std::byte* bytes) {
  const siblings around{type.fields, original};
  type.fields.for_each_in(pointers_to_translate(ledger, type.fields), [&](const field& item) {
    if (item.type.is == type_facts::category::pointer && !around.is_overlaid(item))
      store_word(bytes + item.offset,
                 around.has(item) ? lend(ledger, item, around.pointer(item), around).bits : 0);
  });
}

// An array of structs that the library only reads.
[[gnu::cold, gnu::noinline]] inline library_address lend_structs(ledger& ledger, const field& what,
                                                                 address_range array) {
  const record& type = *what.means.layout;
  is_hidden(ledger, what, array.begin, flow::in);
  loan& lent =
      ledger.add(loan::type::record, what, nullptr, array.begin, within_bounds(array.begin, array.size));
  open_copy(ledger, lent, placement::before_guard);
  for (std::size_t offset = 0; offset + type.size <= lent.size; offset += type.size) {
    // From the original, since the library could change a pointer in the copy before we follow it.
    std::memcpy(lent.bytes + offset, array.data() + offset, type.size);
    lend_pointers(ledger, type, array.data() + offset, lent.bytes + offset);
  }
  ledger.memory->note_given(lent.view, bytes_in(lent.bytes, lent.size), true);
  return lent.view;
}

// Stands for a block of the application's that an isolated library may free or replace, but does not read.
[[gnu::cold, gnu::noinline]] inline library_address lend_token(ledger& ledger, const field& item,
                                                               word block) {
  loan& token = ledger.add(loan::type::token, item, nullptr, block, 1);
  open_copy(ledger, token, placement::packed);
  return token.view;
}

inline word lend_field(ledger& ledger, const field& item, loan& owner, const handle_record* handle) {
  const shape& means = owner.what->means;
  const siblings around{means.layout->fields, owner.before};
  const word pointer = around.pointer(item);
  const bool is_isolated = ledger.memory->is_isolated();
  if (const substitutes* known = handle != nullptr ? handle->fields : nullptr;
      known != nullptr && known->own[item.index] != 0 && known->shown[item.index] == pointer)
    return known->own[item.index];
  if (item.means.lasts == lifetime::callers && is_isolated)
    return pointer != 0 ? lend_token(ledger, item, pointer).bits : 0;
  if (item.means.is == kind::opaque || (item.means.lasts != lifetime::call && !is_isolated)) return pointer;
  if (!around.has(item)) return is_isolated ? 0 : pointer;
  if (item.means.moves == cursor::none) return lend(ledger, item, pointer, around, &owner).bits;
  // A handle's buffers may be garbage except in the calls that stream.
  const bool streams = means.is != kind::handle || flows_meet(means.streams, item.means.way);
  return streams && pointer != 0 ? lend_cursor(ledger, item, pointer, around, &owner).bits : pointer;
}

// A library may look whether its source is its destination. Null unless another parameter has it.
inline loan* copy_in_same_call(ledger& ledger, const field& what, word pointer) {
  return find_in(ledger.loans, [&](const loan& each) {
    return each.original == pointer && each.of == loan::type::record && each.is_copy() &&
           each.what != &what && each.what->means.is == kind::record &&
           each.size == what.means.layout->size && !each.is.from_callback;
  });
}

// `shadow` is the stable copy to use, if the struct has one.
[[gnu::noinline]] inline library_address lend_record(ledger& ledger, const field& what, word pointer,
                                                     const room* shadow = nullptr,
                                                     const handle_record* handle = nullptr) {
  const record& type = *what.means.layout;
  const flow way = what.means.way;
  const bool hidden = is_hidden(ledger, what, pointer, way);
  if (loan* same = what.means.is == kind::record && &what == ledger.argument && shadow == nullptr
                       ? copy_in_same_call(ledger, what, pointer)
                       : nullptr) {
    same->is.written |= flows_out(way);
    return same->view;
  }
  if (hidden) require_no_hidden_pointer(ledger, what, type);
  loan& lent = ledger.add(loan::type::record, what, nullptr, pointer, type.size);
  std::memcpy(lent.before, bytes_at(pointer), type.size);
  std::memcpy(lent.lent, lent.before, type.size);
  if (hidden && !flows_in(way)) fill_with_marker(lent.lent, type.size, lent.marker = new_marker(ledger));

  bool changed = false;
  const siblings before{type.fields, lent.before};
  type.fields.for_each_in(flows_in(way) ? pointers_to_translate(ledger, type.fields) : 0,
                          [&](const field& item) {
                            if (item.type.is != type_facts::category::pointer || before.is_overlaid(item))
                              return;
                            const word view = lend_field(ledger, item, lent, handle);
                            changed |= view != load_word(lent.before + item.offset);
                            store_word(lent.lent + item.offset, view);
                          });

  if (shadow != nullptr && shadow->bytes != nullptr) {
    lent.lie_in(*shadow);
  } else if (hidden || (changed && !flows_out(way))) {
    open_copy(ledger, lent, what.means.finished != no_sibling ? placement::stable : placement::packed);
    if (in_safe(pointer)) lent.copy.secret_bytes = type.size;
  }
  lent.is.written = flows_out(way);
  if (lent.is_copy() || changed)
    std::memcpy(lent.is_copy() ? lent.bytes : bytes_at(pointer), lent.lent, type.size);
  if (lent.is_copy()) ledger.memory->note_given(lent.view, bytes_in(lent.lent, type.size), true);
  return lent.view;
}

inline bool same_length(const field& item, const siblings& one, const siblings& other) {
  const std::uint8_t length = item.means.length.first, position = item.means.position;
  return (length == no_sibling || one.number(length) == other.number(length)) &&
         (position == no_sibling || one.number(position) == other.number(position));
}

// A computed length follows other fields. If those now say more, the next call would be lent what lies after
// the buffer. It may follow pointers too, so they have to be the application's by now.
[[gnu::cold, gnu::noinline]] inline void require_no_growth(ledger& ledger, const struct_versions& seen) {
  const siblings& shown = seen.now;
  shown.fields.for_each_in(shown.fields.computed, [&](const field& item) {
    const word pointer = seen.before.pointer(item);
    // A library that has the original may have freed it, and got a larger block at the same address.
    const bool has_original = pointer == seen.as_lent.pointer(item) && !ledger.memory->is_isolated();
    if (pointer == 0 || shown.pointer(item) != pointer || has_original || !shown.has(item)) return;
    const amount& length = item.means.length;
    if (shown.size(item, length) > (seen.before.has(item) ? seen.before.size(item, length) : 0))
      ledger.bad_result("the length of {} was changed", label(item).c_str());
  });
}

[[gnu::cold, gnu::noinline]] inline void require_fixed_fields(ledger& ledger, const struct_versions& seen) {
  const field_list& fields = seen.now.fields;
  fields.for_each_in(fields.fixed, [&](const field& item) {
    if (load_integer(seen.now.bytes + item.offset, item.type) ==
        load_integer(seen.as_lent.bytes + item.offset, item.type))
      return;
    if (item.means.may_change == nullptr)
      ledger.bad_result("{} is the application's, and was overwritten", label(item).c_str());
    if (!item.means.may_change({ledger.values, 0}, ledger.function->name))
      ledger.bad_result("{} was changed, which this call may not do", label(item).c_str());
  });
}

// What the application sees in place of an isolated library's own pointer. It is not null, and leads nowhere.
inline constexpr word opaque_token = 0x0BAD;

// A library may fill in a hook that was left null with one of its own, which then runs inside.
inline word settle_changed_hook(ledger& ledger, const loan& lent, const field& item,
                                const struct_versions& seen) {
  const library_address pointer{seen.now.pointer(item)};
  const bool is_handle = lent.what->means.is == kind::handle, is_isolated = ledger.memory->is_isolated();
  if (ledger.made_by != caller::application && !is_isolated) return pointer.bits;
  if ((seen.before.pointer(item) != 0 && flows_in(lent.what->means.way)) ||
      (is_handle && !is_isolated && !ledger.memory->own_function(item, pointer.bits, false)))
    ledger.bad_result("{} holds a callback, and was overwritten", label(item).c_str());
  // A handle keeps its own copy of the library loaded.
  if (is_handle) return is_isolated ? 0 : pointer.bits;
  return accept(ledger, item, pointer, seen.now);
}

// Null unless the struct is to become a copy of another.
inline const loan* origin_of_copy(ledger& ledger, const loan& lent) {
  return find_in(ledger.loans, [&](const loan& each) {
    return each.of == loan::type::record && each.what == each.argument &&
           each.what->index == lent.what->means.origin;
  });
}

// A free hook with no allocator beside it is given blocks of malloc's. Only the application may arrange that.
inline void require_allocator_kept(ledger& ledger, const loan& lent, const siblings& shown) {
  const auto has_hook = [](const siblings& around, bool allocates) {
    return around.fields.any([&](const field& item) {
      return item.means.is == kind::callback && around.pointer(item) != 0 &&
             (item.means.called->result.means.is == kind::allocation) == allocates;
    });
  };
  if (!has_hook(shown, false) || has_hook(shown, true)) return;
  const loan* origin = origin_of_copy(ledger, lent);
  if (has_hook({shown.fields, (origin != nullptr ? *origin : lent).before}, true))
    ledger.bad_result("the allocator hook of {} was taken away", label(*lent.what).c_str());
}

[[gnu::cold, gnu::noinline]] inline word settle_changed_field(ledger& ledger, const loan& lent,
                                                              const field& item,
                                                              const struct_versions& seen) {
  const shape& means = item.means;
  const word pointer = seen.now.pointer(item);
  if (const loan* origin = origin_of_copy(ledger, lent)) {
    const siblings theirs{seen.now.fields, origin->lent};
    if (pointer == theirs.pointer(item) && same_length(item, seen.now, theirs))
      return load_word(origin->before + item.offset);
  }
  if (means.moves != cursor::none) return settle_moved_cursor(ledger, lent, item, seen);
  if (loan* token = find_in(ledger.loans, [&](const loan& each) {
        return each.of == loan::type::token && each.view.bits == seen.as_lent.pointer(item);
      })) {
    if (token->view.bits == pointer) return token->original;
    token->is.freed = true;
  }
  if (means.is == kind::opaque) return pointer != 0 ? opaque_token : 0;
  if (means.is == kind::callback && pointer != 0) return settle_changed_hook(ledger, lent, item, seen);
  if (means.is == kind::buffer && means.lasts == lifetime::call && pointer == seen.as_lent.pointer(item) &&
      !same_length(item, seen.now, seen.before))
    ledger.bad_result("the length of {} was changed", label(item).c_str());
  return seen.now.has(item) ? accept(ledger, item, {pointer}, seen.now) : 0;
}

// Returns the pointer that the application should see.
inline word settle_field(ledger& ledger, const loan& lent, const field& item, const struct_versions& seen) {
  if (item.means.moves != cursor::none) {
    const auto is_its_buffer = [&](const loan& each) { return each.parent == &lent && each.what == &item; };
    if (loan* buffer = find_in(ledger.loans, is_its_buffer))
      return settle_cursor(ledger, item, *buffer, seen);
  }
  const word pointer = seen.now.pointer(item);
  // An isolated library has got null, and the application's block is freed here.
  if (item.means.is == kind::deallocation && pointer == 0) return 0;
  // An isolated library got null for what a new handle's struct held of a text, and may have set just that.
  const bool may_be_cleared =
      pointer == 0 && item.means.lasts != lifetime::call && lent.what == ledger.created.what;
  if (pointer == seen.as_lent.pointer(item) && same_length(item, seen.now, seen.before))
    return may_be_cleared ? 0 : seen.before.pointer(item);
  return settle_changed_field(ledger, lent, item, seen);
}

// For the next call, since the application was not shown the library's own pointers.
inline void note_substitute(handle_record& handle, const field& item, word shown, word own) {
  if (handle.fields == nullptr) handle.fields = make_private<substitutes>();
  const bool is_librarys = item.means.is == kind::opaque || item.means.lasts != lifetime::call ||
                           (item.means.is == kind::callback && shown == 0);
  handle.fields->shown[item.index] = shown;
  handle.fields->own[item.index] = is_librarys ? own : 0;
}

// Checks a struct that the library has had, and gives it back to the application.
[[gnu::noinline]] inline void settle_record(ledger& ledger, loan& lent, bool has_failed) {
  const shape& means = lent.what->means;
  const field_list& fields = means.layout->fields;
  // Read once: a thread of the library may still be writing.
  alignas(word) std::byte answered[largest_record];
  std::memcpy(answered, lent.is_copy() ? lent.bytes : bytes_at(lent.original), lent.size);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (lent.is_copy())
    ledger.memory->note_taken(
        {taken_data::form::structs, *lent.what, lent.view, 0, bytes_in(answered, lent.size), means.layout});
  if (lent.marker != 0) restore_unwritten_fields(lent, answered, has_failed);

  const struct_versions seen{{fields, lent.before}, {fields, lent.lent}, {fields, answered}};
  const used_handle* used = ledger.memory->is_isolated() ? ledger.handle_in(*lent.what) : nullptr;
  if (fields.fixed != 0 && flows_in(means.way)) require_fixed_fields(ledger, seen);
  bool translated = false;
  fields.for_each_in(pointers_to_translate(ledger, fields), [&](const field& item) {
    if (item.type.is != type_facts::category::pointer || seen.now.is_overlaid(item)) return;
    const word own = seen.now.pointer(item), shown = settle_field(ledger, lent, item, seen);
    translated |= shown != own;
    store_word(answered + item.offset, shown);
    if (used != nullptr && used->record != nullptr) note_substitute(*used->record, item, shown, own);
  });
  if (fields.computed != 0 && flows_in(means.way) && means.part != role::creates &&
      means.part != role::destroys)
    require_no_growth(ledger, seen);
  if (used != nullptr) require_allocator_kept(ledger, lent, seen.now);
  if (translated || lent.is_copy()) std::memcpy(bytes_at(lent.original), answered, lent.size);
  if (means.finished != no_sibling) lent.is.finished = seen.now.number(means.finished) != 0;
}

// For a result that is a struct.
[[gnu::cold, gnu::noinline]] inline result_words accept_struct_by_value(ledger& ledger, const field& what,
                                                                        result_words value) {
  auto* bytes = reinterpret_cast<std::byte*>(&value);
  const siblings around{what.means.layout->fields, bytes};
  around.fields.for_each_pointer([&](const field& item) {
    if (around.is_overlaid(item)) return;
    store_word(bytes + item.offset,
               around.has(item) ? accept(ledger, item, {around.pointer(item)}, around) : 0);
  });
  return value;
}

}  // namespace compart::detail
#pragma GCC visibility pop
