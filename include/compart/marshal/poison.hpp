#pragma once

#include <cerrno>

#include <compart/marshal/arguments.hpp>

// Failure as the caller sees it: which handles are poisoned, and what a failed call answers.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Gives the call the resources that its allocations go to. What one library has another do in the same
// address space is part of the first one's work, so their handles live and are poisoned together.
[[gnu::noinline]] inline void choose_resources(ledger& ledger) {
  const auto* outer = ledger.made_by != caller::application && !ledger.memory->is_isolated()
                          ? ledger_in(ledger.frame->outer)
                          : nullptr;
  handle_resources* chosen = outer != nullptr ? outer->resources : nullptr;
  ledger.has_callers_resources = chosen != nullptr;
  bool is_in_use_elsewhere = false;
  for (const used_handle& each : ledger.handles()) {
    handle_resources* its = each.record != nullptr ? each.record->resources : nullptr;
    is_in_use_elsewhere |= its != nullptr && its->is_in_use_elsewhere;
    const field* made = ledger.created.what;
    if (chosen == nullptr &&
        (made != nullptr ? each.what->index == made->means.whole : &each == ledger.first_handle()))
      chosen = its;
  }
  if (chosen == nullptr) {
    chosen = ledger.spare_resources != nullptr ? std::exchange(ledger.spare_resources, nullptr)
                                               : make_private<handle_resources>();
    chosen->shard = library_heap::nearest_shard();
  }
  if (is_in_use_elsewhere) chosen->is_in_use_elsewhere = true;
  ledger.resources = join(*chosen);
}

inline bool has_poisoned_handle(ledger& ledger) {
  bool found = false;
  for (const used_handle& each : ledger.handles())
    found |= each.record != nullptr && each.record->is_poisoned();
  return found;
}

// Macros such as gzgetc read a handle with no call, so they must find nothing there.
[[gnu::cold]] inline void blank_visible_fields(ledger& ledger, const record& type, word handle) {
  type.fields.for_each_pointer([&](const field& item) {
    const word pointer = load_word(bytes_at(handle + item.offset));
    if (item.means.is == kind::user_data && (!in_safe(pointer) || is_granted_user_data(ledger, pointer)))
      return;
    store_word(bytes_at(handle + item.offset), 0);
    if (item.means.length.first == no_sibling) return;
    const field& length = type.fields.items[item.means.length.first];
    std::memset(bytes_at(handle + length.offset), 0, length.type.size);
  });
}

// After a call has been cut short, with its ledger still open.
[[gnu::cold]] inline void poison(ledger& ledger) {
  if (ledger.resources != nullptr) ledger.resources->poisoned = true;
  ledger.undo();
  used_handle* used = ledger.first_handle();
  if (used == nullptr || ledger.resources == nullptr) return;
  // A bad handle may be what the violation was.
  if (const record& type = *used->what->means.layout; type.library_owned && !in_safe(used->address))
    until_fault([&] { blank_visible_fields(ledger, type, used->address); });
  if (ledger.has_callers_resources) return;
  handle_record& known = record_of(ledger, *used);
  if (known.resources == nullptr) known.resources = join(*ledger.resources);
  known.resources->poisoned = true;
}

// Without a hook they go to free() when their loan ends.
[[gnu::cold]] inline void give_handed_over_to_hook(ledger& ledger, const handle_record& ended) {
  const known_callback hook = ended.resources != nullptr ? ended.resources->free_hook : known_callback{};
  if (hook.handle_parameter() == nullptr) return;
  const word handle = handle_for_hook(ledger, hook);
  const auto give = [&](word block) {
    if (block == 0 || handle == 0) return;
    hook.call([&](kind is) { return is == kind::deallocation ? block : is == kind::handle ? handle : 0; });
  };
  for (const kept_argument* kept = ended.kept; kept != nullptr; kept = kept->next) {
    loan& lent = *kept->shared->loans;
    if (!std::exchange(lent.is.handed_over, false)) continue;
    std::ranges::for_each(lent.rows, give);
    give(lent.original);
  }
}

// A free hook that is given the handle may ask the library about it, so it runs before the handle ends.
[[gnu::cold]] inline void reclaim_with_handle(ledger& ledger) {
  const used_handle* first = ledger.first_handle();
  handle_resources* held = first != nullptr && first->record != nullptr ? first->record->resources : nullptr;
  if (held == nullptr || !held->is_lost() || held->is_in_use_elsewhere) return;
  const word handle = handle_for_hook(ledger, held->free_hook);
  unsigned leaving = ledger.resources == held ? 1 : 0;
  for (const used_handle& each : ledger.handles()) {
    if (each.what->means.part == role::destroys && each.record != nullptr && each.record->resources == held)
      ++leaving;
  }
  if (handle == 0 || held->members != leaving) return;
  hook_block* last = nullptr;
  while (auto* block = held->take<hook_block>(held->hook_blocks)) {
    if (block->view.bits == handle && last == nullptr) {
      last = block;
    } else {
      reclaim(*held, *block, handle);
    }
  }
  if (last != nullptr) reclaim(*held, *last, handle);
}

// Does for a function that destroys handles what the library would have done.
[[gnu::cold]] inline void discard_handles(ledger& ledger) {
  for (const used_handle& each : ledger.handles()) {
    if (each.what->means.part == role::destroys && each.record != nullptr)
      give_handed_over_to_hook(ledger, *each.record);
  }
  reclaim_with_handle(ledger);
  for (const used_handle& each : ledger.handles()) {
    const shape& means = each.what->means;
    if (means.part != role::destroys || means.is_merged) continue;
    if (each.record != nullptr) end_handle(*each.record);
    if (means.behind == indirection::through) store_word(bytes_at(ledger.values[each.what->index]), 0);
    if (means.layout->library_owned || (ledger.made_by == caller::library && in_safe(each.address))) continue;
    for (const field& item : means.layout->fields) {
      if (item.means.is == kind::opaque || (item.means.is_synced && item.means.lasts != lifetime::call))
        store_word(bytes_at(each.address + item.offset), 0);
    }
  }
}

inline bool can_tell_failure(const signature& function, const handle_record* known) {
  if (function.fails != failure_way::handler && function.fails != failure_way::jump)
    return function.fails != failure_way::none;
  return known != nullptr && (known->error_jump.function != 0 ||
                              (function.fails == failure_way::handler && known->error_handler.function != 0));
}

// In a struct of the application's, or in one that it keeps.
[[gnu::cold]] inline known_callback error_handler_in(const record& type, word address, bool may_follow) {
  known_callback found;
  type.fields.for_each_pointer([&](const field& item) {
    const shape& means = item.means;
    const word pointer = load_word(bytes_at(address + item.offset));
    if (found.function != 0 || pointer == 0) return;
    if (means.is == kind::callback && means.called->handles_errors) found = {pointer, means.called};
    if (may_follow && means.is_kept && means.has_record)
      found = error_handler_in(*means.layout, pointer, false);
  });
  return found;
}

// A struct that the call creates has no record yet to remember its handler.
inline known_callback error_handler_of_created(ledger& ledger) {
  const used_handle& made = ledger.created;
  if (ledger.function->fails != failure_way::handler || made.what == nullptr || made.address == 0 ||
      made.what->means.layout->library_owned || ledger.made_by != caller::application)
    return {};
  return error_handler_in(*made.what->means.layout, made.address, true);
}

inline bool can_tell_failure(ledger& ledger) {
  const used_handle* first = ledger.first_handle();
  return can_tell_failure(*ledger.function, first != nullptr ? first->record : nullptr) ||
         (first == nullptr && error_handler_of_created(ledger).function != 0);
}

// As the library would: first the handler, and the jump if that returns.
[[noreturn, gnu::cold]] inline void call_error_handlers(const signature& function, word handle,
                                                        const char* message, known_callback of_created) {
  const auto call = [&](known_callback handle_record::*which) {
    handle_record* known = of_created.function == 0 ? find_handle(handle) : nullptr;
    const known_callback handler = known != nullptr ? known->*which : std::exchange(of_created, {});
    if (handler.function == 0) return;
    handler.call([&](kind is) -> word {
      if (is == kind::handle) return handle;
      if (is == kind::jump_buffer) return known != nullptr ? known->jump_buffer() : 0;
      return is == kind::text ? address_of(message) : is == kind::value ? 1 : 0;
    });
  };
  if (function.fails == failure_way::handler) call(&handle_record::error_handler);
  call(&handle_record::error_jump);
  os::die("{} failed, but its error handler returned and there is no setjmp to go to.", function.name);
}

// The ledger is closed by now, since a handler may leave by longjmp.
[[gnu::cold]] inline word failure_of(const signature& function, const word* values, word handle,
                                     caller made_by, const char* message, known_callback of_created = {}) {
  // It writes through the arguments, and a library's have not been checked.
  if (function.explain != nullptr && made_by == caller::application)
    function.explain(arguments{values, 0}, message);
  if (function.fails == failure_way::handler || function.fails == failure_way::jump)
    call_error_handlers(function, handle, message, of_created);
  errno = EIO;
  return function.fails == failure_way::message ? address_of(message) : function.failure;
}

}  // namespace compart::detail
#pragma GCC visibility pop
