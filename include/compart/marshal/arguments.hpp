#pragma once

#include <compart/marshal/hooks.hpp>
#include <compart/marshal/indirect.hpp>
#include <compart/marshal/keep.hpp>
#include <compart/marshal/library_data.hpp>
#include <compart/marshal/synced.hpp>

// The marshaller: a call's arguments on their way in, and its results on their way out.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline library_address lend_element(ledger& ledger, const field& what, word pointer, const siblings& around,
                                    loan* parent) {
  const shape& means = what.means;
  switch (means.is) {
    case kind::buffer:
      if (means.has_record && !ledger.memory->can_reach(pointer))
        require_no_hidden_pointer(ledger, what, *means.layout);
      if (is_moving_parameter(what)) return lend_moving_parameter(ledger, what, pointer, around);
      if (has_pointers(means) && means.has_record)
        return lend_structs(ledger, what, {pointer, around.size(what, means.length)});
      return lend_bytes(ledger, what, {pointer, around.size(what, means.length)}, means.way, parent).view;
    case kind::text:
    case kind::path:
    case kind::format: return lend_text(ledger, what, pointer, parent);
    case kind::record: return lend_record(ledger, what, pointer);
    case kind::handle: return lend_handle(ledger, what, pointer);
    case kind::callback: return lend_callback(ledger, what, pointer, around);
    case kind::user_data: return lend_user_data(ledger, what, pointer, around);
    case kind::file: return ledger.memory->lend_file(what, pointer);
    case kind::opaque:
    case kind::deallocation: return ledger.memory->hand_back(what, pointer);
    default: return {ledger.memory->is_isolated() ? 0 : pointer};
  }
}

inline library_address lend(ledger& ledger, const field& what, word pointer, const siblings& around,
                            loan* parent) {
  const shape& means = what.means;
  ledger.has_kept |= means.is_kept || means.stays_in_place;
  if (means.is_sentinel(pointer)) return lend(ledger, what, 0, around, parent), library_address{pointer};
  if (means.is_synced && means.behind != indirection::yields && pointer != 0)
    return lend_synced(ledger, what, pointer, around);
  if (means.behind == indirection::none) {
    // These take back what they gave before when they are null.
    const bool may_revoke =
        means.is == kind::callback || means.is == kind::user_data || means.is == kind::file;
    return pointer != 0 || may_revoke ? lend_element(ledger, what, pointer, around, parent)
                                      : library_address{};
  }
  if (pointer == 0) return {};
  return (means.behind == indirection::array ? lend_array : lend_slot)(ledger, what, pointer, around, parent);
}

[[gnu::noinline]] inline word accept_memory(ledger& ledger, const field& what, library_address pointer,
                                            siblings around, const signature* callback) {
  if (what.means.length.from == amount::source::by_first) {
    around.result = 0;
    ledger.memory->read(what, &around.result, pointer,
                        std::clamp<std::size_t>(what.element.size, 1, sizeof(word)));
  }
  if (const word original = within_loan(ledger, what, pointer, around, callback != nullptr)) return original;
  if (what.means.must_be_passed && ledger.memory->is_isolated())
    ledger.bad_result("{} is not what the call was given", label(what).c_str());
  if (what.means.lasts == lifetime::callers) return accept_owned(ledger, what, pointer, around, callback);
  return ledger.memory->import(what, pointer, around, callback);
}

inline word accept(ledger& ledger, const field& what, library_address pointer, const siblings& around,
                   const signature* callback) {
  if (!pointer || what.means.is_sentinel(pointer.bits)) return pointer.bits;
  if (what.means.is_synced) return accept_synced(ledger, what, pointer, around);
  if (what.means.behind == indirection::array) return accept_memory(ledger, what, pointer, around, callback);
  switch (what.means.is) {
    case kind::opaque: return pointer.bits;
    case kind::handle: return accept_handle(ledger, what, pointer, around, callback);
    case kind::callback: return accept_function(ledger, what, pointer);
    case kind::user_data: return accept_user_data(ledger, what, pointer);
    case kind::jump_buffer: return accept_jump_buffer(ledger, what, pointer, callback == nullptr);
    case kind::file:
    case kind::deallocation:
      if (!ledger.memory->is_isolated()) break;
      if (const word file = ledger.memory->file_behind(pointer)) return file;
      ledger.bad_result("{} is a pointer that the application did not pass", label(what).c_str());
    default: break;
  }
  return accept_memory(ledger, what, pointer, around, callback);
}

// A fault on a pointer from another library is that library's.
inline const level* suspect_for(const ledger& ledger) {
  return ledger.made_by == caller::library ? ledger.frame->outer : nullptr;
}

// The back end then gives it the library's memory.
[[gnu::noinline]] inline ledger& open_ledger(level& frame, const signature& function, caller made_by,
                                             const word* arguments) {
  ledger& ledger = ledger_of(frame);
  ledger.function = &function;
  ledger.made_by = made_by;
  for (std::size_t index = 0; index < function.parameters.count; ++index)
    ledger.values[index] = arguments[index];
  const suspecting calling_library{frame, suspect_for(ledger)};
  find_handles(ledger);
  return ledger;
}

[[gnu::cold, gnu::noinline]] inline void supply_output(ledger& ledger, const field& item) {
  const std::size_t size = round_up(std::max<std::size_t>(item.element.size, 1), alignof(std::max_align_t));
  if (ledger.scratch_used + size > sizeof ledger.scratch)
    ledger.refuse(item, "there is no room to stand in for it");
  ledger.values[item.index] = address_of(std::memset(ledger.scratch + ledger.scratch_used, 0, size));
  ledger.scratch_used += size;
}

// Fills in what the library gets for each of the ledger's values.
[[gnu::noinline]] inline void lend_arguments(ledger& ledger, word* lent) {
  const suspecting calling_library{*ledger.frame, suspect_for(ledger)};
  const field_list& parameters = ledger.function->parameters;
  const siblings around = parameters_of(*ledger.function, ledger.values);
  for (std::size_t index = 0; index < parameters.count; ++index) lent[index] = ledger.values[index];
  parameters.for_each_in(pointers_to_translate(ledger, parameters), [&](const field& item) {
    ledger.argument = &item;
    if (item.means.is_supplied && ledger.values[item.index] == 0) supply_output(ledger, item);
    const word value = ledger.values[item.index];
    lent[item.index] = item.means.is == kind::descriptor ? ledger.memory->lend_descriptor(item, value)
                       : around.has(item)                ? lend(ledger, item, value, around).bits
                                                         : 0;
  });
  if (ledger.handle_count == 0) return;
  push_kept_twins(ledger);
  for (const used_handle& each : ledger.handles()) {
    if (each.what->means.notes_first && each.record != nullptr)
      each.what->means.take_notes({ledger.values, 0}, each.record->notes);
  }
}

// Lengths and cursors first, and then the buffers that they measure. Returns whether there are slots.
inline bool settle_loans(ledger& ledger, const siblings& around, bool has_failed) {
  const auto depends_on_others = [](const loan& each) {
    return each.what->means.used_length.is_set() || each.what->means.moves != cursor::none;
  };

  bool has_slots = false;
  for (loan* each = ledger.loans; each != nullptr; each = each->next) {
    has_slots |= each->of == loan::type::slot;
    if (!each->is.written) continue;
    if (each->of == loan::type::record) settle_record(ledger, *each, has_failed);
    if (each->of == loan::type::bytes && !depends_on_others(*each))
      settle_bytes(ledger, *each, around, has_failed);
  }
  for (loan* each = ledger.loans; each != nullptr; each = each->next) {
    if (each->of == loan::type::bytes && is_moving_parameter(*each->what))
      settle_moving_parameter(ledger, *each, around);
  }
  // Before any output, which may overlap it.
  if (const loan* carried = find_in(ledger.loans, [](const loan& each) { return each.is.carried_over; }))
    verify_carried_input(ledger, *carried);
  for (loan* each = ledger.loans; each != nullptr; each = each->next) {
    if (each->of == loan::type::rows && each->is.written) settle_rows(ledger, *each, around);
    if (each->of == loan::type::bytes && depends_on_others(*each))
      settle_bytes(ledger, *each, around, has_failed);
  }
  return has_slots;
}

// Checks what the library answered, brings outputs back, and returns the result as the application should see
// it.
[[gnu::noinline]] inline result_words settle(ledger& ledger, result_words result) {
  const signature& function = *ledger.function;
  const siblings around = parameters_of(function, ledger.values, result.first);
  const bool has_slots = settle_loans(ledger, around, function.failed(result.first));
  if (ledger.subject() != nullptr || ledger.twins != nullptr) {
    end_what_lasts_until_reset(ledger, result.first);
    pull_twins(ledger, nullptr);
  }
  // What a slot yields may point into the result.
  const bool is_first = has_slots && function.result.means.lasts == lifetime::callers &&
                        function.parameters.any([](const field& item) { return item.means.must_be_passed; });
  if (is_first) result.first = accept(ledger, function.result, {result.first}, around);
  for (const loan* each = has_slots ? ledger.loans : nullptr; each != nullptr; each = each->next) {
    if (each->of == loan::type::slot) settle_slot(ledger, *each, around);
  }

  if (function.result.type.is == type_facts::category::pointer) {
    if (!is_first) result.first = accept(ledger, function.result, {result.first}, around);
  } else if (has_pointers(function.result.means)) {
    result = accept_struct_by_value(ledger, function.result, result);
  }
  show_fields_of_handles(ledger);
  settle_kept(ledger);
  for (const used_handle& each : ledger.handles()) {
    const shape& means = each.what->means;
    if (const char* found = means.is_checked ? means.finds_untruth(around.for_wrapper()) : nullptr)
      ledger.bad_result("{}", found);
  }
  return result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
