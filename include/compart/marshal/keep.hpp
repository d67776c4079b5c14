#pragma once

#include <compart/marshal/handle.hpp>

// What stays with a call's handles after it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// In place of what the same parameter lent before. Each module has its own descriptions, so one parameter may
// be kept twice.
[[gnu::cold, gnu::noinline]] inline void keep_loans(ledger& ledger, used_handle& keeper,
                                                    const field& argument, loan* loans, word key = 0) {
  if (loans == nullptr && keeper.record == nullptr) return;
  handle_record& handle = record_of(ledger, keeper);
  kept_argument* old = take_from(handle.kept, [&](const kept_argument& each) {
    return each.shared->argument == &argument && each.shared->key == key;
  });
  if (old != nullptr && loans != nullptr && old->shared->loans->original == loans->original)
    loans->is.handed_over = std::exchange(old->shared->loans->is.handed_over, false);
  destroy_list(old);
  if (loans == nullptr) return;
  auto* shared = make_private<kept_loans>();
  shared->argument = &argument;
  shared->key = key;
  shared->loans = loans;
  shared->owners = 1;
  handle.kept = &(*make_private<kept_argument>() = {shared, handle.kept});
}

inline bool is_worth_keeping(const loan& lent) {
  return lent.view.bits != lent.original || in_safe(lent.original);
}

[[gnu::cold, gnu::noinline]] inline void keep_arguments(ledger& ledger, used_handle& subject) {
  ledger.function->parameters.for_each_pointer([&](const field& item) {
    const shape& means = item.means;
    if (!(means.is_kept || means.stays_in_place) || means.is == kind::handle || means.is_synced) return;
    // What stays in place belongs to the last handle, as a png_info's rows do.
    used_handle& keeper =
        means.stays_in_place && ledger.handle_count != 0 ? ledger.handles().back() : subject;
    keep_loans(ledger, keeper, item,
               take_from(ledger.loans,
                         [&](const loan& each) {
                           if (each.argument != &item) return false;
                           return means.finished != no_sibling ? each.what == &item
                                  : means.stays_in_place       ? each.is_copy()
                                                               : is_worth_keeping(each);
                         }),
               key_of(item, parameters_of(*ledger.function, ledger.values)));
  });
}

// What callbacks gave the library to keep.
[[gnu::noinline]] inline void keep_answers(ledger& ledger, used_handle& subject) {
  const auto is_kept = [](const loan& each) { return each.is.from_callback && each.argument->means.is_kept; };
  while (const loan* found = find_in(ledger.loans, is_kept)) {
    const field& answer = *found->argument;
    keep_loans(ledger, subject, answer,
               take_from(ledger.loans, [&](const loan& each) { return each.argument == &answer; }));
  }
}

// The library may have read a callback before the application replaced it in that same callback. So those
// that are replaced last until the calls around this one have ended, or until many more have been.
inline void retire_grants(ledger& ledger, handle_record& handle, grant* replaced) {
  constexpr std::size_t most = 64;
  if (handle.users <= 2) return ledger.spare_grants.recycle(replaced);
  while (replaced != nullptr) {
    grant* each = std::exchange(replaced, replaced->next);
    const auto is_same = [&](const grant& other) {
      return other.what == each->what && other.value == each->value;
    };
    ledger.spare_grants.recycle(take_from(handle.replaced, is_same));
    each->next = std::exchange(handle.replaced, each);
  }
  std::size_t count = 0;
  ledger.spare_grants.recycle(take_from(handle.replaced, [&](const grant&) { return ++count > most; }));
}

inline bool is_answer(const grant& each) { return each.is_answer; }

// All that are kept, or only those that match.
[[gnu::cold, gnu::noinline]] inline void keep_grants(ledger& ledger, used_handle& subject,
                                                     bool (*matches)(const grant&)) {
  const auto stays = [&](const grant& each) { return each.is_kept && (matches == nullptr || matches(each)); };
  if (subject.record == nullptr &&
      find_in(ledger.grants, [&](const grant& each) { return stays(each) && each.value != 0; }) == nullptr)
    return;
  handle_record& handle = record_of(ledger, subject);
  grant* kept = take_from(ledger.grants, stays);
  for (const grant* each = kept; each != nullptr; each = each->next) {
    retire_grants(ledger, handle, take_from(handle.grants, [&](const grant& old) {
                    return old.what == each->what && old.key == each->key;
                  }));
    // A failed call needs these without the library.
    if (const shape& means = each->what->means; means.is == kind::callback && means.called->handles_errors)
      (means.called->returns ? handle.error_handler : handle.error_jump) = {each->value, means.called};
  }
  ledger.spare_grants.recycle(take_from(kept, [](const grant& each) { return each.value == 0; }));
  prepend(handle.grants, kept);
}

// For a handle that has been made a copy of another.
[[gnu::cold, gnu::noinline]] inline void inherit(ledger& ledger, used_handle& subject,
                                                 const handle_record* source) {
  if (source == nullptr && subject.record != nullptr) subject.record->pins_buffers = false;
  if (source == nullptr || source == subject.record) return;
  handle_record& handle = record_of(ledger, subject);
  handle.pins_buffers = source->pins_buffers;
  for (const kept_argument* each = source->kept; each != nullptr; each = each->next) {
    ++each->shared->owners;
    destroy_list(take_from(handle.kept, [&](const kept_argument& old) {
      return old.shared->argument == each->shared->argument && old.shared->key == each->shared->key;
    }));
    handle.kept = &(*make_private<kept_argument>() = {each->shared, handle.kept});
  }
  for (const grant* each = source->grants; each != nullptr; each = each->next)
    handle.grants =
        &(*make_private<grant>() = {each->what, each->value, true, false, handle.grants, each->key});
}

// Once the library is done with a kept struct, the application may free it.
[[gnu::cold, gnu::noinline]] inline void drop_finished_records(ledger& ledger, handle_record& handle,
                                                               bool all) {
  destroy_list(take_from(handle.kept, [&](const kept_argument& each) {
    const field* argument = each.shared->argument;
    const auto is_done = [&](const loan& lent) { return lent.what == argument && lent.is.finished; };
    return argument->means.finished != no_sibling && (all || find_in(ledger.loans, is_done) != nullptr);
  }));
}

// If the handle itself is a stand-in for a hook's block, so is the memory that it holds.
[[gnu::cold]] inline void warn_of_stand_ins(const ledger& ledger, const used_handle& used) {
  static constinit std::atomic<bool> is_said;
  const bool is_stand_in = used.record != nullptr && used.record->is_stand_in;
  const hook_block* block =
      find_hook_block(ledger.memory->hook_key({is_stand_in ? used.record->in_library.load() : used.address}));
  if (block == nullptr || !block->has_stand_in || is_said.exchange(true)) return;
  os::say(
      "{} hands over memory that is not the allocator hook's own, since the library cannot reach that. "
      "Free it with the library's function, not with the hook. This is said once.",
      site_of(ledger.frame).function);
}

// What the wrapper's own functions say of a call.
[[gnu::cold, gnu::noinline]] inline void ask_wrapper(ledger& ledger, used_handle& used, bool is_subject,
                                                     word result) {
  const shape& means = used.what->means;
  const arguments call{ledger.values, result};
  if (means.has_notes) {
    // It may call the library with the handle.
    handle_record& handle = record_of(ledger, used);
    if (&used == &ledger.created) list_created_handle(ledger);
    means.take_notes(call, handle.notes);
  }
  if (const int pins = means.may_pin && is_subject ? means.decides(call) : -1;
      pins > 0 || (pins == 0 && used.record != nullptr))
    record_of(ledger, used).pins_buffers = pins > 0;
  const int decided = means.may_hand_over ? std::clamp(means.decides(call), -1, 2) : -1;
  const auto owner = static_cast<new_owner>(decided);
  if (owner != new_owner::unchanged) ledger.memory->hand_over(used.record, owner);
  if (owner != new_owner::unchanged && owner != new_owner::library) warn_of_stand_ins(ledger, used);
  if (used.record == nullptr || (owner != new_owner::application && owner != new_owner::library)) return;
  for (const kept_argument* each = used.record->kept; each != nullptr; each = each->next) {
    if (each->shared->argument->means.stays_in_place)
      each->shared->loans->is.handed_over = owner == new_owner::library;
  }
}

// So that it is closed with a poisoned handle.
[[gnu::cold, gnu::noinline]] inline void keep_descriptors(ledger& ledger) {
  ledger.function->parameters.for_each_in(ledger.function->parameters.foreign, [&](const field& item) {
    if (item.means.is == kind::descriptor && item.means.is_kept)
      hold_file(*ledger.resources, static_cast<int>(ledger.values[item.index]), nullptr);
  });
}

inline void update_subject(ledger& ledger, used_handle& subject, word result, bool has_failed) {
  const shape& means = subject.what->means;
  if (subject.record != nullptr && subject.record->kept != nullptr)
    drop_finished_records(ledger, *subject.record,
                          (means.part == role::resets || means.may_exist) && !has_failed);
  if (loan* pending = take_pending_input(ledger))
    ledger.spare_loans.recycle(std::exchange(record_of(ledger, subject).pending_input, pending));
  if (ledger.loans != nullptr) keep_answers(ledger, subject);
  if (!has_failed && means.origin != no_sibling)
    inherit(ledger, subject, find_handle(ledger.values[means.origin]));
  if (means.shares_grants && &subject == &ledger.created && ledger.values[means.whole] != subject.address)
    record_of(ledger, subject).within = ledger.values[means.whole];
  if (ledger.grants != nullptr) keep_grants(ledger, subject, has_failed ? is_answer : nullptr);
  if (has_failed) return;

  if (ledger.has_kept) keep_arguments(ledger, subject);
  if (ledger.needs_record) record_of(ledger, subject);
  if (ledger.resources != nullptr && !ledger.memory->is_isolated()) keep_descriptors(ledger);
  const auto ask = [&](used_handle& each) {
    const shape& its = each.what->means;
    if (its.has_notes || its.may_pin || its.may_hand_over)
      ask_wrapper(ledger, each, &each == &subject, result);
  };
  if (&subject == &ledger.created) ask(subject);
  std::for_each(ledger.handles().begin(), ledger.handles().end(), ask);
}

[[gnu::noinline]] inline void update_created_handle(ledger& ledger, word result, bool has_failed) {
  used_handle& made = ledger.created;
  if ((has_failed && !made.what->means.outlives_failure) || made.address == 0) {
    if (made.record != nullptr) end_in_library(ledger, *made.record);
    return;
  }
  if (ledger.resources != nullptr && !ledger.has_callers_resources) record_of(ledger, made);
  list_created_handle(ledger);
  update_subject(ledger, made, result, false);
  list_created_handle(ledger);
}

// After the results have been checked.
inline void update_handles(ledger& ledger, word result) {
  const bool has_failed = ledger.function->failed(result);
  used_handle* first = ledger.first_handle();
  if (ledger.created.what != nullptr) {
    update_created_handle(ledger, result, has_failed);
  } else if (first != nullptr && first->what->means.part != role::destroys &&
             (first->record == nullptr || first->record->is_listed)) {
    update_subject(ledger, *first, result, has_failed);
  }
  for (used_handle& each : ledger.handles()) {
    if (each.what->means.part != role::destroys || each.record == nullptr) continue;
    const bool was_detached = std::exchange(each.is_detached, false);
    const shape& means = each.what->means;
    // Its blocks are now another handle's.
    for (const used_handle& other : ledger.handles()) {
      if (means.is_merged && other.record != nullptr && other.record->resources != nullptr)
        other.record->resources->mixes_allocators = other.record->resources->is_in_use_elsewhere = true;
    }
    if (!means.survives(result) && !(means.is_merged && has_failed)) {
      end_in_library(ledger, *each.record);
    } else if (was_detached) {
      list_handle(*each.record);
    }
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
