#pragma once

#include <cstring>

#include <compart/args/callback_registry.hpp>
#include <compart/args/ledger.hpp>
#include <compart/args/values.hpp>
#include <compart/fault/violation.hpp>

// From the library to the application: a pointer is believed only if it cannot lead into SAFE, and one into
// a copy becomes one into the original.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[noreturn, gnu::cold]] inline void refuse_pointer(const field& what, word pointer) {
  if (in_safe(pointer)) points_into_safe(current_site(), label(what).c_str(), pointer);
  failed_check("{} has a length that runs from {:#x} into SAFE", label(what).c_str(), pointer);
}

inline void require_shared(const field& what, address_range range) {
  if (process().safe.overlaps(range)) refuse_pointer(what, range.begin);
}

// `publish` brings what the library has written so far back to the original, for a callback to read.
[[gnu::noinline]] inline word accept_memory(const ledger& book, const field& what, address_range range,
                                            bool publish) {
  const loan* source = book.find([&](const loan& each) {
    return each.of != loan::type::user_data && each.shows(range.begin) &&
           (each.is_copy() || in_safe(each.view));
  });
  if (source == nullptr) {
    require_shared(what, range);
    return range.begin;
  }
  const std::size_t room = source->view + source->size - range.begin;
  const auto* text = reinterpret_cast<const char*>(range.begin);
  if (is_text(what.means.is)) range.size = strnlen(text, room) + 1;
  if (range.size > room) {
    failed_check("{} runs {} bytes past the end of the buffer that it points into", label(what).c_str(),
                 range.size - room);
  }
  // The application may write what it is handed, and the library must see that.
  if (publish && flows_out(what.means.way) && what.means.is == kind::buffer) return range.begin;
  const word original = source->translated(range.begin);
  if (publish && source->of == loan::type::bytes && source->written && source->is_copy()) {
    std::memcpy(bytes_at(original), range.data(), range.size);
  }
  return original;
}

inline word accept(const ledger& book, const field& what, word pointer, const siblings& around,
                   bool publish = false);

// The fields that the application may read for itself, as zlib's gzgetc macro does.
[[gnu::noinline]] inline void check_visible_fields(const record& type, word pointer) {
  alignas(word) std::byte snapshot[largest_record];
  const field& last = type.fields.items[type.fields.count - 1];
  std::memcpy(snapshot, bytes_at(pointer), last.offset + last.type.size);
  const siblings around{type.fields.items, snapshot};
  type.fields.for_each_pointer([&](const field& item) {
    const bool sized = item.means.is == kind::buffer;
    if (around.pointer(item) != 0 || sized) {
      require_shared(item, {around.pointer(item), sized ? around.size(item, item.means.length) : 1});
    }
  });
}

// A block that stood in for one in SAFE becomes that one again.
[[gnu::noinline]] inline word accept_deallocation(const field& what, word pointer) {
  require_shared(what, {pointer, 1});
  handle_record* stand_in = process().handles->find(pointer, false);
  if (stand_in == nullptr) return pointer;
  const word original = stand_in->stand_in_for;
  process().handles->remove(*stand_in);
  destroy_handle_record(*stand_in);
  return original;
}

inline word accept_callback(const ledger& book, const field& what, word function) {
  if (book.made_by != caller::application || book.library_code.contains(function)) return function;
  const word original = process().callbacks->function_behind(function);
  if (original == 0) failed_check("{} is a function that the application did not pass", label(what).c_str());
  return original;
}

[[gnu::noinline]] inline word accept_element(const ledger& book, const field& what, word pointer,
                                             const siblings& around, bool publish) {
  const shape& means = what.means;
  switch (means.is) {
    case kind::opaque: return pointer;
    case kind::buffer: return accept_memory(book, what, {pointer, around.size(what, means.length)}, publish);
    case kind::callback: return accept_callback(book, what, pointer);
    case kind::deallocation: return accept_deallocation(what, pointer);
    case kind::user_data: {
      const auto passed = [&](const loan& each) {
        return each.of == loan::type::user_data && each.original == pointer;
      };
      if (in_safe(pointer) && book.find(passed) == nullptr) refuse_pointer(what, pointer);
      return pointer;
    }
    default: break;
  }
  const bool has_fields = means.has_record && means.layout->fields.pointers != 0;
  const word accepted =
      accept_memory(book, what, {pointer, means.has_record ? means.layout->size : 1}, publish);
  if (has_fields && accepted == pointer) check_visible_fields(*means.layout, pointer);
  return accepted;
}

// Returns what the application gets in place of a pointer.
inline word accept(const ledger& book, const field& what, word pointer, const siblings& around,
                   bool publish) {
  if (pointer == 0) return 0;
  if (what.means.behind == indirection::none) return accept_element(book, what, pointer, around, publish);
  require_shared(what, {pointer, sizeof(word)});
  if (what.means.behind == indirection::yields) return pointer;
  const auto* elements = reinterpret_cast<const word*>(pointer);
  const std::size_t count = array_count(what.means.array_length, elements, around);
  require_shared(what, {pointer, saturated_product(count, sizeof(word))});
  for (std::size_t index = 0; index < count; ++index) {
    if (elements[index] != 0) accept_element(book, what, elements[index], around, false);
  }
  return pointer;
}

}  // namespace compart::detail
#pragma GCC visibility pop
