#pragma once

#include <compart/marshal/keep.hpp>
#include <compart/marshal/ledger.hpp>

// `fail` mode as the caller sees it: which handles are poisoned, and what a failed call answers.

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

// The first that exists already, which is the one that a violation poisons.
struct used_handle {
  const field* what = nullptr;
  word address = 0;
  handle_record* known = nullptr;
};

inline const field* created_handle(const signature& function) {
  return function.find_handle([](const shape& means) { return means.part == role::creates; });
}

struct handles_of_call {
  used_handle first;
  bool any_poisoned = false, any_has_threads = false;
};

inline handles_of_call survey_handles(const ledger& ledger) {
  handles_of_call found;
  for_each_handle(*ledger.function, ledger.values, ledger.made_by, [&](const field& item, word address) {
    handle_record* known = find_handle(address);
    if (item.means.part == role::creates) {
      // Its owner has dropped it, perhaps with the pool that its hooks drew on.
      if (known != nullptr && known->resources != nullptr) known->resources->free_hook = {};
      return;
    }
    if (found.first.what == nullptr) found.first = {&item, address, known};
    if (known == nullptr || known->resources == nullptr) return;
    found.any_poisoned |= known->resources->poisoned;
    found.any_has_threads |= known->resources->has_threads;
  });
  return found;
}

// Gives the call the estate that its allocations go to. What one library has another do is part of the first
// one's work, so their handles live and are poisoned together.
inline void choose_resources(ledger& ledger, const handles_of_call& handles) {
  const auto* outer = ledger.made_by != caller::application ? ledger_in(ledger.calling_level) : nullptr;
  handle_resources* chosen = outer != nullptr ? outer->resources : nullptr;
  ledger.has_callers_resources = chosen != nullptr;
  if (chosen == nullptr) {
    const handle_record* whole = handles.first.known;
    if (const field* created = created_handle(*ledger.function)) {
      whole = created->means.whole != no_sibling ? find_handle(ledger.values[created->means.whole]) : nullptr;
    }
    if (whole != nullptr) chosen = whole->resources;
  }
  if (chosen == nullptr) {
    chosen = ledger.spare_resources != nullptr ? std::exchange(ledger.spare_resources, nullptr)
                                               : make_private<handle_resources>();
    chosen->shard = library_heap::nearest_shard();
  }
  if (handles.any_has_threads) chosen->has_threads = true;
  ledger.resources = join(*chosen);
}

// Macros such as gzgetc read a handle with no call, so they must find nothing there.
[[gnu::cold]] inline void blank_visible_fields(const ledger& ledger, const record& type, word handle) {
  type.fields.for_each_pointer([&](const field& item) {
    const word pointer = load_word(bytes_at(handle + item.offset));
    const auto passed = [&](const loan& each) {
      return each.of == loan::type::user_data && each.original == pointer;
    };
    if (item.means.is == kind::user_data && (!in_safe(pointer) || ledger.find(passed) != nullptr)) return;
    store_word(bytes_at(handle + item.offset), 0);
    if (item.means.length.first == no_sibling) return;
    const field& length = type.fields.items[item.means.length.first];
    std::memset(bytes_at(handle + length.offset), 0, length.type.size);
  });
}

// After a violation, with the call's ledger still open.
[[gnu::cold]] inline void poison(ledger& ledger, const used_handle& used) {
  ledger.resources->poisoned = true;
  ledger.undo();
  if (ledger.subject.is_new) end_subject(ledger);
  if (used.what == nullptr) return;
  // A bad handle may be what the violation was.
  if (const record& type = *used.what->means.layout; type.library_owned && !in_safe(used.address)) {
    until_fault([&] { blank_visible_fields(ledger, type, used.address); });
  }
  if (ledger.has_callers_resources) return;
  handle_record* known = find_handle(used.address);
  if (known == nullptr) known = &add_handle_record(used.address);
  if (known->resources == nullptr) known->resources = join(*ledger.resources);
  known->resources->poisoned = true;
}

// Does for a function that destroys handles what the library would have done.
[[gnu::cold]] inline void discard_handles(const ledger& ledger) {
  for_each_handle(*ledger.function, ledger.values, ledger.made_by, [&](const field& item, word address) {
    if (item.means.part != role::destroys) return;
    end_handle(find_handle(address));
    if (item.means.behind == indirection::through) store_word(bytes_at(ledger.values[item.index]), 0);
    const record& type = *item.means.layout;
    if (type.library_owned || (ledger.made_by == caller::library && in_safe(address))) return;
    for (const field& each : type.fields) {
      if (each.means.is == kind::opaque) store_word(bytes_at(address + each.offset), 0);
    }
  });
}

inline bool can_tell_failure(const signature& function, const handle_record* known) {
  if (function.fails != failure_way::handler && function.fails != failure_way::jump)
    return function.fails != failure_way::none;
  return known != nullptr && (known->error_jump.function != 0 ||
                              (function.fails == failure_way::handler && known->error_handler.function != 0));
}

// As the library would: first the handler, and the jump if that returns.
[[noreturn, gnu::cold]] inline void call_error_handlers(const signature& function, word handle,
                                                        const char* message) {
  const auto call = [&](known_callback handle_record::*which) {
    handle_record* known = find_handle(handle);
    if (known == nullptr || (known->*which).function == 0) return;
    const known_callback handler = known->*which;
    handler.call([&](kind is) -> word {
      if (is == kind::handle) return handle;
      if (is == kind::jump_buffer) return known->jump_buffer();
      return is == kind::text ? address_of(message) : is == kind::value ? 1 : 0;
    });
  };
  if (function.fails == failure_way::handler) call(&handle_record::error_handler);
  call(&handle_record::error_jump);
  os::die("{} failed, but its error handler returned and there is no setjmp to go to.", function.name);
}

// The ledger is closed by now, since a handler may leave by longjmp.
[[gnu::cold]] inline word failure_of(const signature& function, const word* values, word handle,
                                     caller made_by, const char* message) {
  if (function.fails == failure_way::handler || function.fails == failure_way::jump)
    call_error_handlers(function, handle, message);
  // It writes through the arguments, and a library's have not been checked.
  if (function.explain != nullptr && made_by == caller::application)
    function.explain(arguments{values, 0}, message);
  errno = EIO;
  return function.fails == failure_way::message ? address_of(message) : function.failure;
}

}  // namespace compart::detail
#pragma GCC visibility pop
