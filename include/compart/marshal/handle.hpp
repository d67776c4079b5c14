#pragma once

#include <compart/marshal/function.hpp>
#include <compart/marshal/record.hpp>
#include <compart/marshal/rows.hpp>

// Handles: structs that serve as one, and pointers that only the library follows.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Visits each handle that the caller passed.
template <class Visit>
void for_each_handle(const signature& function, const word* values, caller made_by, Visit visit) {
  function.parameters.for_each_pointer([&](const field& item) {
    const shape& means = item.means;
    const word pointer = values[item.index];
    if (means.is != kind::handle || pointer == 0) return;
    if (means.behind == indirection::none) visit(item, pointer);
    if (means.behind == indirection::through && !(made_by == caller::library && in_safe(pointer))) {
      if (const word handle = load_word(bytes_at(pointer)); handle != 0) visit(item, handle);
    }
  });
}

// False for a struct that is in use already, if the function then resets it.
inline bool is_created(const field& what, word address) {
  const shape& means = what.means;
  if (means.part != role::creates) return false;
  return !means.may_exist || means.layout->library_owned || address == 0 ||
         !means.layout->fields.any([&](const field& item) {
           return item.means.is == kind::opaque && load_word(bytes_at(address + item.offset)) != 0;
         });
}

inline const field* created_handle(const signature& function) {
  return function.find_handle([](const shape& means) { return means.part == role::creates; });
}

inline void find_handles(ledger& ledger) {
  const signature& function = *ledger.function;
  for_each_handle(function, ledger.values, ledger.made_by, [&](const field& item, word address) {
    if (!is_created(item, address)) ledger.add_handle(item, address);
  });
  const field* made = function.may_create ? created_handle(function) : nullptr;
  if (made == nullptr || (made->index != no_sibling && ledger.values[made->index] == 0) ||
      ledger.handle_in(*made) != nullptr)
    return;
  const bool is_known = made->index != no_sibling && made->means.behind == indirection::none;
  ledger.created = {made, is_known ? ledger.values[made->index] : 0};
}

// A new handle's stays out of the registry until the library has made it.
[[gnu::cold, gnu::noinline]] inline handle_record& record_of(ledger& ledger, used_handle& used) {
  if (used.record != nullptr) return *used.record;
  if (&used != &ledger.created) return *(used.record = hold(&find_or_add_handle(used.address)));
  handle_record& made = *(used.record = hold(make_private<handle_record>()));
  if (ledger.resources != nullptr && !ledger.has_callers_resources) made.resources = join(*ledger.resources);
  ledger.memory->begin_handle(made);
  return made;
}

// For one that the library has destroyed, or that its owner has dropped.
[[gnu::cold, gnu::noinline]] inline void end_in_library(ledger& ledger, handle_record& ended) {
  hold(&ended);
  ledger.memory->forget_handle(ended);
  end_handle(ended);
  let_go(ended);
}

// Whatever had its address has been dropped, perhaps with the pool that its hooks drew on.
[[gnu::cold, gnu::noinline]] inline void list_created_handle(ledger& ledger) {
  used_handle& made = ledger.created;
  if (handle_record* stale = find_handle(made.address); stale != nullptr && stale != made.record) {
    if (stale->resources != nullptr) stale->resources->free_hook = {};
    end_in_library(ledger, *stale);
  }
  if (made.record == nullptr) return;
  made.record->address = made.address;
  list_handle(*made.record);
}

[[gnu::cold, gnu::noinline]] inline void lend_in_place_again(ledger& ledger, const field& handle,
                                                             kept_loans& kept, loan& first) {
  kept.has_been_streamed = true;
  if (first.of == loan::type::rows) {
    if (first.used == 0 || (handle.means.may_pin && handle.means.decides({ledger.values, 0}) > 0))
      ledger.refuse(handle, "the size of the rows that it was given earlier is not known");
    return copy_rows_in(ledger, first, true);
  }
  copy_or_reject(ledger, *first.what, "read",
                 [&] { std::memcpy(first.bytes, bytes_at(first.original), first.size); });
  ledger.memory->note_given(first.view, bytes_in(first.bytes, first.size), false);
}

inline loan& first_loan_of(const kept_loans& kept) {
  return *find_in(kept.loans,
                  [&](const loan& lent) { return lent.what == kept.argument || lent.next == nullptr; });
}

// For what a callback has given the library in the middle of a call that uses it.
[[gnu::cold, gnu::noinline]] inline void lend_newly_kept(ledger& ledger, const used_handle& used) {
  for (const kept_argument* each = used.record->kept; each != nullptr; each = each->next) {
    kept_loans& kept = *each->shared;
    if (kept.argument->means.stays_in_place && !kept.has_been_streamed && !first_loan_of(kept).is.freed)
      lend_in_place_again(ledger, *used.what, kept, first_loan_of(kept));
  }
}

// What the library goes on using is brought up to date for the calls that use it.
[[gnu::cold, gnu::noinline]] inline void lend_kept_again(ledger& ledger, const field& what,
                                                         handle_record& handle) {
  ledger.memory->export_changes(handle);
  for (const kept_argument* each = handle.kept; each != nullptr; each = each->next) {
    kept_loans& kept = *each->shared;
    const shape& means = kept.argument->means;
    loan& first = first_loan_of(kept);
    if (first.is.freed) continue;
    ledger.argument = kept.argument;
    if (means.stays_in_place) {
      lend_in_place_again(ledger, what, kept, first);
    } else if (means.finished != no_sibling) {
      lend_record(ledger, *first.what, first.original, &first.copy);
    } else if (means.is == kind::record && means.way == flow::in && first.what == kept.argument &&
               !first.is.from_callback && kept.owners == 1 && !std::exchange(kept.has_been_streamed, true)) {
      // It may have been changed since. After this call it may be gone, as deflate's header may.
      lend_record(ledger, *first.what, first.original, &first.copy);
      prepend(first.next,
              take_from(ledger.loans, [&](const loan& lent) { return lent.argument == kept.argument; }));
    }
  }
  ledger.argument = &what;
}

// For a handle with no record. A struct that no library has touched may go to any.
inline bool is_made_here(const record& type, word handle) {
  return type.library_owned || type.fields.any([&](const field& item) {
    return item.means.is == kind::opaque && load_word(bytes_at(handle + item.offset)) > opaque_token;
  });
}

inline std::size_t digest_of_stand_in(const handle_record& handle, const record& type) {
  return std::hash<std::string_view>{}(bytes_in(bytes_at(handle.address), type.size)) | 1;
}

[[gnu::noinline]] inline library_address lend_handle(ledger& ledger, const field& what, word pointer) {
  const shape& means = what.means;
  used_handle* used = means.behind != indirection::array ? ledger.handle_in(what) : nullptr;
  handle_record* known = used != nullptr ? used->record : find_handle(pointer);
  if (used == &ledger.created && !means.layout->library_owned &&
      is_hidden(ledger, what, pointer, flow::both)) {
    known = &record_of(ledger, *used);
    known->shadow = ledger.memory->lend(means.layout->size, placement::stable);
    known->shadow.secret_bytes = in_safe(pointer) ? means.layout->size : 0;
    known->in_library = known->shadow.address.bits;
  }

  // Passing the change on would not do: the library may have used the handle since, by way of another.
  if (ledger.memory->is_isolated() && known != nullptr && known->shown_digest != 0 && !known->is_poisoned() &&
      known->shown_digest != digest_of_stand_in(*known, *means.layout))
    ledger.refuse(what, "the program has changed a field of this handle, and has only a copy of it");

  library_address view{known != nullptr && known->is_stand_in ? known->in_library.load() : pointer};
  if (ledger.memory->is_isolated() && known == nullptr && used != &ledger.created &&
      is_made_here(*means.layout, pointer)) {
    ledger.refuse(what, "it is not a handle from its helper");
  } else if (!means.layout->library_owned) {
    view = lend_record(ledger, what, pointer, known != nullptr ? &known->shadow : nullptr, known);
  } else if (used != nullptr && known != nullptr && means.part == role::destroys && !known->is_stand_in) {
    // Once the library has freed the handle, another thread may get the same address.
    unlist_handle(*known);
    used->is_detached = true;
  }
  if (means.mixes_handle_and_data && ledger.resources != nullptr)
    ledger.resources->handles_are_user_data = true;
  if (known != nullptr && means.streams != flow::none) lend_kept_again(ledger, what, *known);
  return view;
}

// A macro such as gzgetc that reads through a buffer would have to move the library's cursor too. In a
// stand-in it finds the buffer empty, and so calls the function.
[[gnu::noinline]] inline void show_fields(ledger& ledger, const used_handle& used) {
  const record& type = *used.what->means.layout;
  const siblings none{type.fields, nullptr};
  if (!ledger.memory->is_isolated()) {
    if (type.fields.pointers != 0) ledger.memory->import(*used.what, {used.address}, none, nullptr);
    return;
  }
  if (used.record == nullptr || !used.record->is_listed ||
      type.fields.any([](const field& item) { return item.means.is == kind::buffer; }))
    return;
  const library_address source{used.record->in_library};
  used.record->shown_digest = 0;
  for (const field& item : type.fields) {
    const bool is_pointer = item.type.is == type_facts::category::pointer;
    std::byte* place = bytes_at(used.address + item.offset);
    word pointer = 0;
    if (item.means.is == kind::opaque) continue;
    ledger.memory->read(item, is_pointer ? static_cast<void*>(&pointer) : place, source + item.offset,
                        item.type.size);
    ledger.memory->note_taken({is_pointer ? taken_data::form::pointer : taken_data::form::bytes, item, source,
                               item.offset,
                               bytes_in(is_pointer ? static_cast<void*>(&pointer) : place, item.type.size)});
    if (is_pointer) store_word(place, accept(ledger, item, {pointer}, {type.fields, bytes_at(used.address)}));
  }
  if (type.fields.count != 0) used.record->shown_digest = digest_of_stand_in(*used.record, type);
}

// The application reads some handles' fields for itself, and so must find them sound whenever it runs.
inline void show_fields_of_handles(ledger& ledger) {
  for (const used_handle& each : ledger.handles()) {
    const shape& means = each.what->means;
    if (means.layout->library_owned && means.layout->fields.count != 0 && means.part != role::destroys)
      show_fields(ledger, each);
  }
}

// After a call that has used what stays in place.
[[gnu::cold, gnu::noinline]] inline void settle_kept(ledger& ledger, const handle_record& handle) {
  for (const kept_argument* each = handle.kept; each != nullptr; each = each->next) {
    for (loan* lent = each->shared->loans; lent != nullptr && each->shared->argument->means.stays_in_place;
         lent = lent->next) {
      if (lent->is.freed) continue;
      lent->of == loan::type::rows ? copy_rows_out(ledger, *lent) : copy_output(ledger, *lent, lent->size);
    }
  }
}

inline void settle_kept(ledger& ledger) {
  for (const used_handle& each : ledger.handles()) {
    if (each.record != nullptr && each.record->kept != nullptr && flows_out(each.what->means.streams))
      settle_kept(ledger, *each.record);
  }
}

// The application gets a stand-in for an isolated library's handle, and follows nothing in it.
[[gnu::noinline]] inline word accept_new_handle(ledger& ledger, const field& what, library_address pointer) {
  used_handle& created = ledger.created;
  const shape& means = created.what->means;
  if (!means.layout->library_owned) return created.address;
  handle_record& made = record_of(ledger, created);
  made.in_library = pointer.bits;
  if (made.is_listed) return &what == created.what ? show_fields(ledger, created) : void(), created.address;

  created.address = made.address = address_of(std::calloc(std::max<std::size_t>(means.layout->size, 1), 1));
  if (created.address == 0) os::die("out of memory for a handle.");
  made.is_stand_in = true;
  list_created_handle(ledger);
  made.alias.list(ledger.memory->hook_key(pointer), made.address, *means.layout);
  if (&what != created.what) {
    // A callback has it before the call returns, and may pass it to the library.
    for (const grant* each = ledger.grants; each != nullptr; each = each->next)
      made.grants =
          &(*make_private<grant>() = {each->what, each->value, true, false, made.grants, each->key});
    ledger.memory->show_handle_early(made);
  }
  if (means.origin != no_sibling && ledger.values[means.origin] != 0) {
    std::memcpy(bytes_at(made.address), bytes_at(ledger.values[means.origin]), means.layout->size);
  } else if (&what == created.what) {
    show_fields(ledger, created);
  }
  return made.address;
}

// One that the library makes in a later call than the one that asked for it. It shares that call's memory.
[[gnu::cold, gnu::noinline]] inline word accept_late_handle(ledger& ledger, const field& what,
                                                            library_address pointer) {
  const bool is_isolated = ledger.memory->is_isolated();
  const word address =
      is_isolated ? address_of(std::calloc(std::max<std::size_t>(what.means.layout->size, 1), 1))
                  : ledger.memory->import(what, pointer, {what.means.layout->fields, nullptr}, nullptr);
  if (address == 0) os::die("out of memory for a handle.");
  if (ledger.frame->router != nullptr) ledger.frame->router->note_late_handle(address);
  if (ledger.resources == nullptr) return address;
  if (handle_record* stale = find_handle(address)) end_in_library(ledger, *stale);
  handle_record& made = find_or_add_handle(address);
  made.resources = join(*ledger.resources);
  made.is_stand_in = is_isolated;
  made.in_library = is_isolated ? pointer.bits : 0;
  ledger.memory->begin_handle(made);
  if (is_isolated) made.alias.list(ledger.memory->hook_key(pointer), address, *what.means.layout);
  return address;
}

// The application may compare it with the pointer that it got earlier.
[[gnu::cold, gnu::noinline]] inline word accept_borrowed_handle(ledger& ledger, const field& what,
                                                                library_address pointer) {
  const record& type = *what.means.layout;
  if (!ledger.memory->is_isolated()) {
    const handle_record* known = find_handle(pointer.bits);
    return known != nullptr && !known->is_poisoned() ? pointer.bits
                                                     : accept_late_handle(ledger, what, pointer);
  }
  const handle_alias* alias = find_alias(ledger.memory->hook_key(pointer));
  const handle_record* known = alias != nullptr ? find_handle(alias->handle) : nullptr;
  const bool is_known = known != nullptr && known->in_library == pointer.bits && !known->is_poisoned() &&
                        std::strcmp(alias->type->name, type.name) == 0;
  const word address = is_known ? known->address : accept_late_handle(ledger, what, pointer);
  show_fields(ledger, {&what, address, find_handle(address)});
  return address;
}

[[gnu::noinline]] inline word accept_handle(ledger& ledger, const field& what, library_address pointer,
                                            const siblings& around, const signature* callback) {
  const auto is_of_type = [&](const used_handle& used) {
    return used.what->means.layout == what.means.layout ||
           std::strcmp(used.what->means.layout->name, what.means.layout->name) == 0;
  };
  if (what.means.is_borrowed_handle() && what.means.layout->library_owned && callback == nullptr &&
      what.name == nullptr)
    return accept_borrowed_handle(ledger, what, pointer);
  const bool is_new = &what == ledger.created.what;
  for (const used_handle& each : ledger.handles()) {
    const bool is_it = (each.record != nullptr && each.record->in_library == pointer.bits) ||
                       (is_new && !ledger.memory->is_isolated() && each.address == pointer.bits);
    if ((!is_new || what.means.may_exist) && is_it && is_of_type(each)) return each.address;
  }
  if (ledger.memory->is_isolated()) {
    if (ledger.created.what != nullptr && is_of_type(ledger.created))
      return accept_new_handle(ledger, what, pointer);
    for (const used_handle& each : ledger.handles()) {
      if (!what.means.can_move || each.record == nullptr || !each.record->is_stand_in || !is_of_type(each))
        continue;
      each.record->in_library = pointer.bits;
      return each.address;
    }
    ledger.bad_result(
        "{} is a handle that the call was not given{}", label(what).c_str(),
        callback == nullptr && what.name == nullptr ? ". If that is right, describe it as borrowed" : "");
  }
  word shown = within_loan(ledger, what, pointer, around, callback != nullptr);
  if (shown == 0) shown = ledger.memory->import(what, pointer, around, callback);
  if (is_new) ledger.created.address = shown;
  return shown;
}

// The application's setjmp fills it in, so it is ours and not the library's. A locked caller could not write
// ours, and needs no protection from the library.
inline word accept_jump_buffer(ledger& ledger, const field& what, library_address pointer, bool is_result) {
  used_handle* used = ledger.first_handle() != nullptr ? ledger.first_handle() : ledger.subject();
  if (used == nullptr || used->address == 0) ledger.bad_result("it jumps in a call that has no handle");
  handle_record& handle = record_of(ledger, *used);
  if (!is_result || ledger.made_by == caller::application || ledger.memory->is_isolated())
    return handle.jump_buffer();
  if (handle.jump != nullptr) {
    os::die(
        "{} is called with SAFE locked for a handle whose setjmp was the application's. Hold a "
        "compart::safe_access.",
        site_of(ledger.frame).function);
  }
  if (in_safe(pointer.bits)) ledger.points_into_safe(what, pointer.bits);
  return pointer.bits;
}

}  // namespace compart::detail
#pragma GCC visibility pop
