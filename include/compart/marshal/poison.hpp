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

inline handles_of_call survey_handles(const ledger& book) {
  handles_of_call found;
  for_each_handle(*book.function, book.values, book.made_by, [&](const field& item, word address) {
    handle_record* known = find_handle(address);
    if (item.means.part == role::creates) {
      // Its owner has dropped it, perhaps with the pool that its hooks drew on.
      if (known != nullptr && known->holdings != nullptr) known->holdings->free_hook = {};
      return;
    }
    if (found.first.what == nullptr) found.first = {&item, address, known};
    if (known == nullptr || known->holdings == nullptr) return;
    found.any_poisoned |= known->holdings->poisoned;
    found.any_has_threads |= known->holdings->has_threads;
  });
  return found;
}

// Gives the call the estate that its allocations go to. What one library has another do is part of the first
// one's work, so their handles live and are poisoned together.
inline void enter_estate(ledger& book, const handles_of_call& handles) {
  const ledger* outer = book.made_by != caller::application ? book.calling_level->loans : nullptr;
  estate* chosen = outer != nullptr ? outer->holdings : nullptr;
  book.has_callers_estate = chosen != nullptr;
  if (chosen == nullptr) {
    const handle_record* whole = handles.first.known;
    if (const field* created = created_handle(*book.function)) {
      whole = created->means.whole != no_sibling ? find_handle(book.values[created->means.whole]) : nullptr;
    }
    if (whole != nullptr) chosen = whole->holdings;
  }
  if (chosen == nullptr) {
    chosen =
        book.spare_estate != nullptr ? std::exchange(book.spare_estate, nullptr) : make_private<estate>();
    chosen->shard = library_heap::nearest_shard();
  }
  if (handles.any_has_threads) chosen->has_threads = true;
  book.holdings = join(*chosen);
}

// Macros such as gzgetc read a handle with no call, so they must find nothing there.
[[gnu::cold]] inline void blank_visible_fields(const ledger& book, const record& type, word handle) {
  type.fields.for_each_pointer([&](const field& item) {
    const word pointer = load_word(bytes_at(handle + item.offset));
    const auto passed = [&](const loan& each) {
      return each.of == loan::type::user_data && each.original == pointer;
    };
    if (item.means.is == kind::user_data && (!in_safe(pointer) || book.find(passed) != nullptr)) return;
    store_word(bytes_at(handle + item.offset), 0);
    if (item.means.length.first == no_sibling) return;
    const field& length = type.fields.items[item.means.length.first];
    std::memset(bytes_at(handle + length.offset), 0, length.type.size);
  });
}

// After a violation, with the call's ledger still open.
[[gnu::cold]] inline void poison(ledger& book, const used_handle& used) {
  book.holdings->poisoned = true;
  book.undo();
  if (book.subject.is_new) end_subject(book);
  if (used.what == nullptr) return;
  // A bad handle may be what the violation was.
  if (const record& type = *used.what->means.layout; type.library_owned && !in_safe(used.address)) {
    until_fault([&] { blank_visible_fields(book, type, used.address); });
  }
  if (book.has_callers_estate) return;
  handle_record* known = find_handle(used.address);
  if (known == nullptr) known = &add_handle_record(used.address);
  if (known->holdings == nullptr) known->holdings = join(*book.holdings);
  known->holdings->poisoned = true;
}

// Does for a function that destroys handles what the library would have done.
[[gnu::cold]] inline void discard_handles(const ledger& book) {
  for_each_handle(*book.function, book.values, book.made_by, [&](const field& item, word address) {
    if (item.means.part != role::destroys) return;
    end_handle(find_handle(address));
    if (item.means.behind == indirection::through) store_word(bytes_at(book.values[item.index]), 0);
    const record& type = *item.means.layout;
    if (type.library_owned || (book.made_by == caller::library && in_safe(address))) return;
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
