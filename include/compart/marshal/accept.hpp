#pragma once

#include <compart/describe/values.hpp>
#include <compart/fault/violation.hpp>
#include <compart/handles/constants.hpp>
#include <compart/marshal/callback_registry.hpp>
#include <compart/marshal/ledger.hpp>

// From the library to the application: a pointer is believed only if it cannot lead into SAFE, and one into
// a copy becomes one into the original.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[noreturn, gnu::cold]] inline void refuse_pointer(const field& what, word pointer) {
  if (in_safe(pointer)) points_into_safe(this_thread().innermost, label(what).c_str(), pointer);
  failed_check("{} has a length that runs from {:#x} into SAFE", label(what).c_str(), pointer);
}

inline void require_shared(const field& what, address_range range) {
  if (overlaps_safe(range)) refuse_pointer(what, range.begin);
}

// For a pointer into code that may be unloaded.
[[gnu::cold]] inline word outliving(loaded_code_registry::entry& code, const shape& means,
                                    address_range range) {
  const bool is_constant = is_text(means.is) || (means.is == kind::buffer &&
                                                 means.lasts == lifetime::forever && !means.has_record);
  if (is_constant && means.behind != indirection::array && !code.handed_out) {
    if (is_text(means.is)) range.size = std::strlen(reinterpret_cast<const char*>(range.begin)) + 1;
    if (const word copy = lasting_copy(range); copy != 0) return copy;
  }
  code.handed_out = true;
  return range.begin;
}

// `publish` brings what the library has written so far back to the original, for a callback to read.
[[gnu::noinline]] inline word accept_memory(const ledger& ledger, const field& what, address_range range,
                                            bool publish) {
  const loan* source = ledger.find([&](const loan& each) {
    return each.of != loan::type::user_data && each.of != loan::type::rows && each.shows(range.begin) &&
           (each.is_copy() || in_safe(each.view));
  });
  if (source == nullptr) {
    require_shared(what, range);
    loaded_code_registry::entry* code = process().loaded_code->containing(range.begin);
    return code != nullptr ? outliving(*code, what.means, range) : range.begin;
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
    copy_counted(bytes_at(original), range.data(), range.size);
  }
  return original;
}

// A pointer into SAFE must be one that the application passed, to this call or one around it.
[[gnu::noinline]] inline void check_user_data(const field& what, word pointer) {
  if (!in_safe(pointer)) return;
  const auto passed = [&](const loan& each) {
    return each.of == loan::type::user_data && each.original == pointer;
  };
  for (const level* each = this_thread().innermost; each != nullptr; each = each->outer) {
    if (each->loans != nullptr && ledger_in(each)->find(passed) != nullptr) return;
  }
  refuse_pointer(what, pointer);
}

// The fields of the library's structs that the application reads for itself, as zlib's gzgetc macro does.
// They may form a tree as deep as the input says, so this does not recurse.
[[gnu::noinline]] inline void check_visible_fields(ledger& ledger, const record& type,
                                                   address_range structs) {
  constexpr std::size_t most_structs = std::size_t{1} << 26;
  std::size_t seen = 0;
  for (ledger.unchecked.clear();; ledger.unchecked.pop_back()) {
    for (word each = structs.begin; each < structs.end(); each += type.size) {
      if (++seen > most_structs) failed_check("its tree of {} does not end", type.name);
      const siblings around{type.fields.items, bytes_at(each)};
      type.fields.for_each_pointer([&](const field& item) {
        const bool sized = item.means.is == kind::buffer;
        const address_range target{around.pointer(item), sized ? around.size(item, item.means.length) : 1};
        if (item.means.is == kind::user_data) return check_user_data(item, target.begin);
        if (target.begin != 0 || sized) require_shared(item, target);
        keep_code_loaded(target.begin);
        if (item.means.holds_own_type && target.begin != 0) ledger.unchecked.push_back(target);
      });
    }
    if (ledger.unchecked.empty()) return;
    structs = ledger.unchecked.back();
  }
}

inline word accept_callback(const ledger& ledger, const field& what, word function) {
  if (keep_code_loaded(function) || ledger.made_by != caller::application ||
      ledger.library_code.contains(function))
    return function;
  const word original = process().callbacks->function_behind(function);
  if (original == 0) failed_check("{} is a function that the application did not pass", label(what).c_str());
  return original;
}

// The caller will give it to free(), which knows nothing of the libraries' heap.
[[gnu::noinline]] inline word move_to_malloc(word pointer, std::size_t described = 0) {
  const library_block* block = process().library_blocks->live_block(pointer);
  if (block == nullptr) return pointer;
  const std::size_t size = block->slot.end() - pointer;
  if (described > size) failed_check("it gave a block of {} bytes as one of {}", size, described);
  void* moved = std::malloc(size);
  if (moved == nullptr) os::die("out of memory for a result of {} bytes.", size);
  copy_counted(moved, bytes_at(pointer), size);
  process().library_blocks->release(pointer);
  return address_of(moved);
}

// Of an array of structs, the last of which has zero in its first field.
inline std::size_t size_to_terminator(const field& what, word pointer) {
  const record& type = *what.means.layout;
  for (std::size_t size = type.size;; size += type.size) {
    require_shared(what, {pointer, size});
    if (load_integer(bytes_at(pointer + size - type.size), type.fields.items[0].type) == 0) return size;
  }
}

[[gnu::noinline]] inline word accept_element(ledger& ledger, const field& what, word pointer,
                                             const siblings& around, bool publish) {
  const shape& means = what.means;
  switch (means.is) {
    case kind::opaque: return pointer;
    case kind::callback: return accept_callback(ledger, what, pointer);
    case kind::user_data: check_user_data(what, pointer); return pointer;
    case kind::jump_buffer:
      if (ledger.subject.what == nullptr) failed_check("it jumps in a call that has no handle");
      return ledger.subject_record().jump_buffer();
    default: break;
  }
  const bool is_sized = means.is == kind::buffer || means.is == kind::allocation;
  const std::size_t size = means.length.from == amount::source::terminator ? size_to_terminator(what, pointer)
                           : is_sized                                      ? around.size(what, means.length)
                           : means.has_record                              ? means.layout->size
                                                                           : 1;
  // All of a block moves to malloc, so its length need not be known.
  const bool is_whole_block = means.lasts == lifetime::callers && size == words::unknown_length;
  const word accepted = accept_memory(ledger, what, {pointer, is_whole_block ? 1 : size}, publish);
  if (accepted != pointer) return accepted;
  if (means.has_record && means.layout->fields.pointers != 0 && flows_in(means.way)) {
    check_visible_fields(ledger, *means.layout, {pointer, size});
  }
  return means.lasts == lifetime::callers && means.behind != indirection::array
             ? move_to_malloc(pointer, is_whole_block ? 0 : size)
             : pointer;
}

// Returns what the application gets in place of a pointer.
inline word accept(ledger& ledger, const field& what, word pointer, const siblings& around,
                   bool publish = false) {
  if (pointer == 0) return 0;
  if (what.means.behind == indirection::none) return accept_element(ledger, what, pointer, around, publish);
  require_shared(what, {pointer, sizeof(word)});
  if (what.means.behind == indirection::yields) return pointer;
  const auto* elements = reinterpret_cast<const word*>(pointer);
  const std::size_t count = array_count(what.means.array_length, elements, around);
  require_shared(what, {pointer, saturated_product(count, sizeof(word))});
  for (std::size_t index = 0; index < count; ++index) {
    if (elements[index] != 0) accept_element(ledger, what, elements[index], around, false);
  }
  return pointer;
}

}  // namespace compart::detail
#pragma GCC visibility pop
