// From the application to the helper: all that a pointer leads to is copied to the arena.

#include <bit>

#include "call.hpp"
#include "incoming.hpp"
#include "program.hpp"

namespace compart::detail::remote {
namespace {

using loan_type = lent_memory::type;

}  // namespace

void remote_call::lend_arguments(word* lent) {
  const siblings around = parameters_of(type_, values_);
  for (const field& item : type_.parameters) {
    argument_ = &item;
    const word value = values_[item.index];
    const bool is_pointer = item.type.is == type_facts::category::pointer;
    lent[item.index] = is_pointer                          ? lend(item, value, around)
                       : item.means.is == kind::descriptor ? lend_descriptor(item, static_cast<int>(value))
                                                           : value;
    // Without its optional length, nobody would know how much of a copy to bring back.
    const std::uint8_t length = item.means.used_length.first;
    if (length != no_sibling && values_[length] == 0 && length > item.index &&
        type_.parameters.items[length].means.is == kind::buffer && item.means.length.first != length)
      values_[length] = address_of(&scratch_length_);
  }
  refresh_standing_loans();
}

// What the library goes on using in place is brought up to date for the calls that use it.
void remote_call::refresh_standing_loans() {
  for (const auto& [what, handle] : handles_) {
    const shape& means = what->means;
    if (means.streams == flow::none) continue;
    for (mirror_group& each : handle->shared->mirrors) each.write_back_changes(*this);
    for (const auto& [argument, loans] : handle->shared->standing) {
      for (const lent_memory& each : loans) {
        if (each.of == loan_type::rows &&
            (each.used == 0 || (means.may_pin && means.pins(arguments{values_, 0}) > 0)))
          throw unsupported{"the size of the rows that it was given earlier is not known"};
        copy_in(each);
        show_to_followers(each);
      }
    }
  }
}

void remote_call::show_new_loans() {
  for (lent_memory& each : loans_) {
    if (!std::exchange(each.is_shown, true) && !each.is_blank) show_to_followers(each);
  }
}

void remote_call::show_to_followers(const lent_memory& lent) {
  const bool holds_pointers = lent.of == loan_type::record || lent.of == loan_type::slot;
  followers.put(lent.view, bytes_in(lent.bytes != nullptr ? lent.bytes : lent.copy.bytes, lent.size),
                holds_pointers);
}

word remote_call::lend(const field& what, word pointer, const siblings& around, const lent_memory* parent) {
  if (what.means.is == kind::callback || what.means.is == kind::user_data || what.means.is == kind::file) {
    if (pointer == 0) add_grant(what, 0);
  }
  if (pointer == 0) return 0;
  return what.means.behind == indirection::none ? lend_element(what, pointer, around, parent)
                                                : lend_indirect(what, pointer, around, parent);
}

word remote_call::lend_element(const field& what, word pointer, const siblings& around,
                               const lent_memory* parent) {
  const shape& means = what.means;
  switch (means.is) {
    case kind::buffer:
      if (means.has_record && means.layout->fields.pointers != 0) return lend_structs(what, pointer, around);
      return lend_bytes(what, pointer, around.size(what, means.length), means.way, parent).view;
    case kind::text:
    case kind::path:
    case kind::format:
      if (means.lasts != lifetime::call) return 0;
      return lend_bytes(what, pointer,
                        strnlen(from_word<const char*>(pointer), within_bounds(pointer, PTRDIFF_MAX)) + 1,
                        flow::in, parent)
          .view;
    case kind::record: return lend_record(what, pointer, nullptr, nullptr);
    case kind::handle: return lend_handle(what, pointer);
    case kind::callback: return lend_callback(what, pointer);
    case kind::file: return lend_file(what, pointer);
    case kind::user_data: add_grant(what, pointer); return pointer;
    case kind::opaque:
    case kind::deallocation: return lend_back(what, pointer);
    default: return 0;
  }
}

// What a handle's own struct holds comes anew with every call.
void remote_call::add_grant(const field& what, word value) {
  const bool is_kept = argument_->means.is != kind::handle &&
                       (what.means.is != kind::user_data || what.means.is_kept || argument_->means.is_kept);
  const auto earlier = std::ranges::find_if(
      grants_, [&](const grant& each) { return each.what == &what && each.value == value; });
  if (earlier == grants_.end()) grants_.push_back({&what, value, is_kept, is_sent_});
}

lent_memory& remote_call::add_loan(loan_type of, const field& what, const lent_memory* parent, word original,
                                   std::size_t size) {
  return loans_.emplace_back(lent_memory{of, &what, argument_, parent, original, size});
}

lent_memory& remote_call::lend_bytes(const field& what, word pointer, std::size_t size, flow way,
                                     const lent_memory* parent) {
  const shape& means = what.means;
  if (size == words::unknown_length && means.length.from == amount::source::computed)
    throw unsupported{fmt::format("the length of {} is not known", label(what).c_str())};
  // More than can exist: the library is expected to refuse the length, or to write only a little.
  const std::size_t capacity = peer->arena.memory.capacity();
  const bool is_input = flows_in(way) && !in_safe(pointer), can_exist = size <= process().safe.size;
  if (!can_exist) size = is_input ? 0 : capacity / 16;
  // It may write only a little to an output that a limit leaves no room for, too.
  const bool is_cut = can_exist && !flows_in(way) && size > capacity / 2;
  if (is_cut) size = std::bit_floor(capacity / 4);
  size = within_bounds(pointer, size);
  lent_memory& lent = add_loan(loan_type::bytes, what, parent, pointer, size);
  lent.is_written = flows_out(way);
  lent.is_cut = is_cut;
  if (means.length.is_set()) lent.view = peer->view_of_zero_copy(pointer, size);
  if (lent.view != 0) return lent;
  lent.copy = allocate(size, means.length.is_set() ? placement::before_guard : placement::packed);
  lent.view = lent.copy.address;
  lent.bytes = lent.copy.bytes;
  if (in_safe(pointer) && flows_in(way)) lent.copy.secret_bytes = size;
  // What an earlier call left there must not pass for this one's output.
  const bool is_measured =
      means.moves != cursor::none ||
      (means.used_length.is_set() && means.used_length.from != amount::source::computed && !means.holds_text);
  if (flows_in(way)) {
    copy_in(lent);
  } else if (!is_measured) {
    std::memset(lent.bytes, 0, size);
  } else {
    lent.is_blank = true;
  }
  return lent;
}

// An array of structs that the library only reads.
word remote_call::lend_structs(const field& what, word pointer, const siblings& around) {
  const record& type = *what.means.layout;
  call_vector<std::byte> structs{
      bytes_at(pointer), bytes_at(pointer) + within_bounds(pointer, around.size(what, what.means.length))};
  for (std::size_t offset = 0; offset + type.size <= structs.size(); offset += type.size)
    lend_in_place(type, &structs[offset]);
  lent_memory& lent = add_loan(loan_type::record, what, nullptr, pointer, structs.size());
  lent.copy = allocate(lent.size);
  std::copy(structs.begin(), structs.end(), lent.copy.bytes);
  return lent.view = lent.copy.address;
}

void remote_call::lend_in_place(const record& type, std::byte* bytes) {
  const siblings around{type.fields.items, bytes};
  type.fields.for_each_pointer(
      [&](const field& item) { store_word(bytes + item.offset, lend(item, around.pointer(item), around)); });
}

// `shadow` is the stable copy to use, if the struct has one.
word remote_call::lend_record(const field& what, word pointer, const block* shadow,
                              const remote_handle* handle) {
  const record& type = *what.means.layout;
  lent_memory& lent = add_loan(loan_type::record, what, nullptr, pointer, type.size);
  lent.is_written = flows_out(what.means.way);
  lent.before.resize(type.size);
  if (flows_in(what.means.way)) std::memcpy(lent.before.data(), bytes_at(pointer), type.size);
  lent.lent = lent.before;
  for (const field& item : flows_in(what.means.way) ? type.fields : field_list{}) {
    if (item.type.is == type_facts::category::pointer)
      store_word(&lent.lent[item.offset], lend_field(item, lent, handle));
  }
  if (shadow == nullptr) shadow = &(lent.copy = allocate(type.size));
  lent.bytes = static_cast<std::byte*>(std::memcpy(shadow->bytes, lent.lent.data(), type.size));
  return lent.view = shadow->address;
}

word remote_call::lend_field(const field& item, const lent_memory& owner, const remote_handle* handle) {
  const shape& means = owner.what->means;
  const siblings around{means.layout->fields.items, owner.before.data()};
  const word pointer = around.pointer(item);
  if (handle != nullptr && !handle->substitutes.empty()) {
    if (const auto [shown, own] = handle->substitutes[item.index]; own != 0 && shown == pointer) return own;
  }
  if (item.means.moves == cursor::none)
    return item.means.is == kind::opaque ? pointer : lend(item, pointer, around, &owner);
  // A handle's buffers may be garbage except in the calls that stream.
  const bool streams = means.is != kind::handle || flows_meet(means.streams, item.means.way);
  return streams && pointer != 0 ? lend_cursor(item, around, owner) : pointer;
}

word remote_call::lend_handle(const field& what, word pointer) {
  remote_handle* handle = handle_in(what);
  if (what.means.layout->library_owned) return handle != nullptr ? handle->address.load() : 0;
  if (&what == created_.what) {
    handle->own_address = pointer;
    handle->shadow = allocate(what.means.layout->size);
    handle->address = handle->shadow.address;
  }
  const word view = lend_record(what, pointer, handle != nullptr ? &handle->shadow : nullptr, handle);
  if (handle == nullptr || what.means.streams == flow::none) return view;
  // A kept struct that the library is still filling in is lent again for each streaming call.
  for (const auto& [argument, loans] : handle->kept) {
    if (argument->means.finished == no_sibling) continue;
    argument_ = argument;
    lend_record(*argument, loans->front().original, &loans->front().copy, nullptr);
  }
  return view;
}

word remote_call::lend_callback(const field& what, word function) {
  if (const std::optional<word> offset = function_behind_token(function)) return peer->library_base + *offset;
  if (program_.own_code.contains(function)) {
    if (!program_.runs_own_file)
      throw unsupported{fmt::format("{} is a function of another build of the library", label(what).c_str())};
    return peer->library_base + (function - os::module_containing(bytes_at(function)).base());
  }
  const signature& type = *what.means.called;
  if (call_.made_by != caller::application && !is_allocator_hook(type))
    throw unsupported{"another wrapped library gave it a callback"};
  add_grant(what, function);
  if (call_.made_by == caller::application && frees_blocks(type) &&
      (argument_->means.is != kind::handle || argument_->means.part == role::creates))
    own_holdings().free_hook = {function, &type};
  callback_registry& registry = *process().callbacks;
  const word stub = registry.stub_for(function, type, arch::callback_stub);
  const auto index = static_cast<std::size_t>(registry.find([&](const callback_registry::entry& each) {
    return each.stub == stub;
  }) - registry.entries);
  return peer->stubs + index * arch::callback_stub_size;
}

// A pointer that the library gave earlier. One that it gave to be freed is malloc's here, and gone there.
word remote_call::lend_back(const field& what, word pointer) {
  const bool frees = what.means.is == kind::deallocation;
  const auto source_in = [&](const mirror_group& group) -> word {
    if (group.root == pointer && frees) freed_.push_back(pointer);
    if (group.root == pointer) return group.root_source;
    const mirror* found = group.holding(pointer);
    if (found == nullptr) return 0;
    followers.note_inside(found->source, pointer - found->address());
    return found->source + (pointer - found->address());
  };
  for (const used_handle& each : handles_) {
    for (const mirror_group& group : each.state->shared->mirrors) {
      if (const word source = source_in(group); source != 0) return source;
    }
  }
  for (const remote_call* outer = outer_; outer != nullptr; outer = outer->outer_) {
    if (const word source = outer->peer == peer ? source_in(outer->for_callback_) : 0; source != 0)
      return source;
  }
  if (frees && call_.made_by == caller::application) std::free(bytes_at(pointer));
  return frees ? 0 : pointer;
}

word remote_call::lend_indirect(const field& what, word pointer, const siblings& around,
                                const lent_memory* parent) {
  const shape& means = what.means;
  if (means.behind != indirection::array) {
    const word element = means.behind == indirection::through ? load_word(bytes_at(pointer)) : 0;
    // What a library yields is told from what it left alone by a value that no pointer has.
    const word given = means.behind == indirection::yields ? ~word{0}
                       : element != 0                      ? lend_element(what, element, around, parent)
                                                           : 0;
    lent_memory& slot = add_loan(loan_type::slot, what, parent, pointer, sizeof(word));
    slot.copy = allocate(sizeof(word));
    store_word(slot.bytes = slot.copy.bytes, slot.used = given);
    return slot.view = slot.copy.address;
  }
  const auto* elements = reinterpret_cast<const word*>(pointer);
  const std::size_t count =
      within_bounds(pointer,
                    saturated_product(array_count(means.array_length, elements, around), sizeof(word))) /
      sizeof(word);
  if (means.is == kind::buffer)
    return lend_rows(what, pointer, {elements, count}, count != 0 ? around.size(what, means.length) : 0);
  block array = allocate(count * sizeof(word));
  for (std::size_t index = 0; index < count; ++index)
    store_word(array.bytes + index * sizeof(word),
               elements[index] != 0 ? lend_element(what, elements[index], around, parent) : 0);
  lent_memory& lent = add_loan(loan_type::record, what, parent, pointer, count * sizeof(word));
  lent.copy = std::move(array);
  return lent.view = lent.copy.address;
}

// One copy holds the pointers and then the rows, of which the last ends at the guard page.
word remote_call::lend_rows(const field& what, word pointer, std::span<const word> rows,
                            std::size_t row_size) {
  if (saturated_product(rows.size(), row_size) > peer->arena.memory.capacity())
    throw unsupported{fmt::format("the length of the rows in {} is not known", label(what).c_str())};
  lent_memory& lent = add_loan(loan_type::rows, what, nullptr, pointer,
                               rows.size_bytes() + round_up(rows.size() * row_size, sizeof(word)));
  lent.is_written = flows_out(what.means.way) && !what.means.stays_in_place;
  lent.used = row_size;
  lent.before.assign(std::as_bytes(rows).begin(), std::as_bytes(rows).end());
  lent.copy = allocate(lent.size, placement::before_guard);
  lent.bytes = lent.copy.bytes;
  lent.view = lent.copy.address;
  if (std::ranges::any_of(rows, in_safe)) lent.copy.secret_bytes = lent.size;
  if (!flows_in(what.means.way)) std::memset(lent.bytes, 0, lent.size);
  for (std::size_t index = 0; index < rows.size(); ++index)
    store_word(lent.bytes + index * sizeof(word),
               rows[index] != 0 ? lent.view + lent.size - (rows.size() - index) * row_size : 0);
  if (flows_in(what.means.way) && !what.means.stays_in_place) copy_in(lent);
  return lent.view;
}

}  // namespace compart::detail::remote
