// After a call: check what the helper answered, and bring outputs back.

#include "call.hpp"

namespace compart::detail::remote {
namespace {

using loan_type = lent_memory::type;

bool same_length(const field& item, const siblings& one, const siblings& other) {
  const std::uint8_t length = item.means.length.first, position = item.means.position;
  return (length == no_sibling || one.number(length) == other.number(length)) &&
         (position == no_sibling || one.number(position) == other.number(position));
}

[[noreturn]] void refuse_cursor(const field& item, word pointer) {
  if (in_safe(pointer)) refuse_pointer_into_safe(item, pointer);
  bad_result("{} and its length no longer describe the buffer that was passed", label(item).c_str());
}

// What the application sees in place of a library's own pointer. It is not null, and leads nowhere.
word opaque_token() {
  static const address_range nowhere = os::reserve(arch::page_size);
  return nowhere.begin;
}

}  // namespace

// Returns the result as the application should see it.
word remote_call::settle(word result) {
  const siblings around = parameters_of(type_, values_, result);
  const auto depends_on_others = [](const lent_memory& each) {
    return each.what->means.used_length.is_set() || each.what->means.moves != cursor::none;
  };
  // Lengths and cursors first, then the buffers that they measure.
  for (lent_memory& each : loans_) {
    if (each.of == loan_type::record && each.is_written) settle_record(each);
    if (each.of == loan_type::bytes && each.is_written && !depends_on_others(each))
      settle_bytes(each, around);
  }
  for (lent_memory& each : loans_) {
    if (each.is_carried_over && each.used > input_lookahead &&
        std::memcmp(each.bytes, bytes_at(each.original), each.used) != 0)
      throw unsupported{"it read stale input: bytes were changed after an earlier call had been given them"};
    if (each.of == loan_type::rows && each.is_written) bring_back(each, each.size);
    if (each.of == loan_type::bytes && depends_on_others(each)) settle_bytes(each, around);
  }
  for (const lent_memory& each : loans_) {
    if (each.of == loan_type::slot) settle_slot(each, around);
  }
  if (type_.result.type.is == type_facts::category::pointer) result = accept(type_.result, result, around);
  refresh_handles();
  return result;
}

void remote_call::refresh_handles() {
  for (const auto& [what, handle] : handles_) {
    if (what->means.part == role::destroys) continue;
    refresh_visible_fields(*handle);
    for (const auto& [argument, loans] : handle->shared->standing) {
      for (const lent_memory& each : loans) {
        if (flows_out(what->means.streams)) bring_back(each, each.size);
      }
    }
  }
}

void remote_call::bring_back(const lent_memory& lent, std::size_t size) {
  followers.expect_bytes(*lent.what, lent.view, 0, bytes_in(lent.bytes, size));
  copy_out(lent, size);
}

void remote_call::settle_bytes(lent_memory& lent, const siblings& around) {
  const shape& means = lent.what->means;
  if (means.moves == cursor::none) {
    const bool is_measured = lent.parent == nullptr && !lent.is_answer && means.used_length.is_set();
    lent.used = is_measured ? around.size(*lent.what, means.used_length) : lent.size;
    if (lent.used > lent.size)
      bad_result("it claims to have used {} bytes of {}, which has {}", lent.used, label(*lent.what).c_str(),
                 lent.size);
  }
  // A buffer that is only kept for later holds nothing yet.
  if (!lent.is_written || (means.is_kept && means.way == flow::out)) return;
  if (in_safe(lent.original))
    lent.copy.secret_bytes = std::max(lent.copy.secret_bytes, lent.copy.bytes != nullptr ? lent.used : 0);
  if (!means.holds_text || lent.used == 0) return bring_back(lent, lent.used);

  // It may hold zeros of its own, but the copy started as all zeros. The last one is ours.
  const auto* text =
      reinterpret_cast<const volatile char*>(lent.bytes != nullptr ? lent.bytes : bytes_at(lent.original));
  std::size_t size = lent.used;
  if (lent.bytes != nullptr && text[size - 1] != '\0')
    bad_result("{} has no terminating zero", label(*lent.what).c_str());
  while (size != 0 && text[size - 1] == '\0') --size;
  size = std::min(size, lent.used - 1);
  bring_back(lent, size);
  bytes_at(lent.original)[size] = {};
}

void remote_call::settle_record(lent_memory& lent) {
  const shape& means = lent.what->means;
  const field_list& fields = means.layout->fields;
  // Read once.
  alignas(word) std::byte answered[largest_record], shown[largest_record];
  std::memcpy(answered, lent.bytes, lent.size);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  followers.expect_structs(*means.layout, lent.view, 0, bytes_in(answered, lent.size));

  remote_handle* handle = handle_in(*lent.what);
  word pointers[most_fields];
  for (const field& item : fields) {
    if (item.type.is == type_facts::category::pointer)
      pointers[item.index] = settle_field(lent, item, answered);
  }
  std::memcpy(shown, answered, lent.size);
  if (handle != nullptr) handle->substitutes.resize(fields.count);
  for (const field& item : fields) {
    if (item.type.is != type_facts::category::pointer) continue;
    const word pointer = pointers[item.index];
    store_word(shown + item.offset, pointer);
    const bool is_librarys = item.means.is == kind::opaque || item.means.lasts != lifetime::call ||
                             (item.means.is == kind::callback && pointer == 0);
    if (handle != nullptr)
      handle->substitutes[item.index] = {pointer, is_librarys ? load_word(answered + item.offset) : 0};
  }
  std::memcpy(bytes_at(lent.original), shown, lent.size);
  if (means.finished != no_sibling)
    lent.is_finished = siblings{fields.items, shown}.number(means.finished) != 0;
}

// Returns the pointer that the application should see.
word remote_call::settle_field(const lent_memory& lent, const field& item, std::byte* after) {
  const field* items = lent.what->means.layout->fields.items;
  const siblings before{items, lent.before.data()}, as_lent{items, lent.lent.data()}, now{items, after};
  const auto buffer = std::ranges::find_if(
      loans_, [&](const lent_memory& each) { return each.parent == &lent && each.what == &item; });
  if (item.means.moves != cursor::none && buffer != loans_.end()) {
    const std::size_t capacity = before.number(item.means.length.first),
                      left = now.number(item.means.length.first);
    const word moved = now.pointer(item) - as_lent.pointer(item);
    if (item.means.moves == cursor::advancing) {
      if (moved > std::min(capacity, buffer->size) || left != capacity - moved)
        return settle_cursor(lent, item, after);
      buffer->used = moved;
      return before.pointer(item) + moved;
    }
    // Going back is harmless only where the library has the whole buffer.
    const std::size_t from = before.number(item.means.position), to = now.number(item.means.position);
    const bool may_go_back = buffer->copy.bytes == nullptr;
    if (moved != 0 || left != capacity || (to > from && (to > capacity || to - from > buffer->size)) ||
        (to < from && !may_go_back))
      refuse_cursor(item, now.pointer(item));
    buffer->used = to > from ? to - from : 0;
    return before.pointer(item);
  }
  const bool is_same = now.pointer(item) == as_lent.pointer(item) && same_length(item, now, before);
  // The library was given null for what the application's struct held of a string, and may have set that.
  if (is_same && (item.means.lasts == lifetime::call || now.pointer(item) != 0 ||
                  lent.what->means.part != role::creates))
    return before.pointer(item);
  for (const lent_memory& origin : loans_) {
    if (origin.of != loan_type::record || origin.what != origin.argument ||
        origin.what->index != lent.what->means.origin)
      continue;
    const siblings theirs{items, origin.lent.data()};
    if (now.pointer(item) == theirs.pointer(item) && same_length(item, now, theirs))
      return load_word(&origin.before[item.offset]);
  }
  return item.means.moves != cursor::none ? settle_cursor(lent, item, after)
                                          : settle_changed_field(lent, item, after);
}

word remote_call::settle_changed_field(const lent_memory& lent, const field& item, std::byte* after) {
  const shape& means = item.means;
  const field* items = lent.what->means.layout->fields.items;
  const siblings before{items, lent.before.data()}, now{items, after};
  const word pointer = now.pointer(item);
  if (means.is == kind::opaque) return pointer != 0 ? opaque_token() : 0;
  if (means.is == kind::callback && pointer != 0) {
    // A library may fill in a hook that was left null with one of its own.
    if (before.pointer(item) != 0)
      bad_result("{} holds a callback, and was overwritten", label(item).c_str());
    if (lent.what->means.is == kind::handle) return 0;
  }
  if (means.is == kind::buffer && means.lasts == lifetime::call && !same_length(item, now, before))
    bad_result("the length of {} was changed", label(item).c_str());
  if (means.is == kind::buffer && means.lasts == lifetime::call && pointer != 0) refuse_cursor(item, pointer);
  return accept(item, pointer, now);
}

// A cursor may also end up empty, or at the rest of a buffer that a callback supplied.
word remote_call::settle_cursor(const lent_memory& lent, const field& item, std::byte* after) {
  const field* items = lent.what->means.layout->fields.items;
  const siblings now{items, after};
  const word pointer = now.pointer(item);
  const std::size_t left = now.number(item.means.length.first);
  if (item.means.moves == cursor::advancing && item.means.way == flow::in) {
    if (pointer == 0 && left == 0) return 0;
    for (const lent_memory& each : loans_) {
      if (each.is_answer && each.of == loan_type::bytes && each.shows(pointer) &&
          left == each.view + each.size - pointer)
        return each.original + (pointer - each.view);
    }
  }
  // A call that streams one way only may use the other cursor as scratch, as inflateBack does.
  const flow streams = lent.what->means.streams;
  if (streams == flow::none || flows_meet(streams, item.means.way)) refuse_cursor(item, pointer);
  const field& length = items[item.means.length.first];
  std::memcpy(after + length.offset, &lent.before[length.offset], length.type.size);
  return load_word(&lent.before[item.offset]);
}

void remote_call::settle_slot(const lent_memory& slot, const siblings& around) {
  const word element = *reinterpret_cast<const volatile word*>(slot.bytes);
  followers.expect_pointer(*slot.what, slot.view, 0, element);
  if (element == slot.used) return;
  if (slot.what->means.part == role::destroys && element != 0)
    bad_result("it changed {}, which it was to destroy", label(*slot.what).c_str());
  store_word(bytes_at(slot.original), accept(*slot.what, element, around));
}

// A macro such as gzgetc that reads through a buffer would have to move the library's cursor too. It finds
// the buffer empty, and so calls the function.
void remote_call::refresh_visible_fields(remote_handle& handle) {
  const record& type = handle.layout;
  if (!type.library_owned || type.fields.count == 0 || !handle.is_listed ||
      std::ranges::any_of(type.fields, [](const field& item) { return item.means.is == kind::buffer; }))
    return;
  call_vector<std::byte> shown(type.size), answered(type.size);
  read(answered.data(), handle.address, type.size);
  followers.expect_structs(type, handle.address, 0, bytes_in(answered.data(), type.size));
  const siblings around{type.fields.items, answered.data()};
  for (const field& item : type.fields) {
    if (item.type.is != type_facts::category::pointer)
      std::memcpy(&shown[item.offset], &answered[item.offset], item.type.size);
    if (item.type.is == type_facts::category::pointer && item.means.is != kind::opaque)
      store_word(&shown[item.offset], accept(item, around.pointer(item), around));
  }
  std::copy(shown.begin(), shown.end(), bytes_at(handle.own_address));
}

}  // namespace compart::detail::remote
