#pragma once

#include <algorithm>
#include <cstring>

#include <compart/handles/record.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/marshal/lend.hpp>

// What stays with a handle after a call.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The place of what a parameter lent last time, or an empty one. Each module has its own descriptions, so
// the same parameter may take two places.
inline kept_argument*& kept_place(ledger& ledger, const field* argument) {
  auto& places = ledger.subject_record().kept;
  auto* place = std::find_if(std::begin(places), std::end(places), [&](const kept_argument* each) {
    return each != nullptr && each->argument == argument;
  });
  if (place == std::end(places)) place = std::find(std::begin(places), std::end(places), nullptr);
  if (place == std::end(places)) {
    os::die("{} would make one handle keep more than {} arguments.", ledger.function->name,
            std::size(places));
  }
  return *place;
}

// The pages of its copies serve later calls, or each stream would map its own.
inline void recycle_kept(ledger& ledger, kept_argument*& kept) {
  if (kept != nullptr && kept->owners == 1) ledger.recycle(std::exchange(kept->loans, nullptr));
  release(kept);
}

inline void recycle_loans_of(ledger& ledger, handle_record& known) {
  for (kept_argument*& each : known.kept) recycle_kept(ledger, each);
  ledger.recycle(std::exchange(known.pending_input, nullptr));
}

inline void keep_loans(ledger& ledger, const field& argument, loan* loans) {
  if (loans == nullptr && ledger.subject.record == nullptr) return;
  kept_argument*& place = kept_place(ledger, &argument);
  recycle_kept(ledger, place);
  if (loans == nullptr) return;
  place = make_private<kept_argument>();
  place->argument = &argument;
  place->loans = loans;
  place->owners = 1;
}

[[gnu::noinline]] inline void keep_arguments(ledger& ledger) {
  ledger.function->parameters.for_each_pointer([&](const field& item) {
    if (!item.means.is_kept || item.means.is == kind::handle) return;
    const bool lent_again = item.means.finished != no_sibling;
    keep_loans(ledger, item, ledger.take([&](const loan& each) {
      if (each.argument != &item) return false;
      return lent_again ? each.what == &item : each.is_copy() || in_safe(each.original);
    }));
  });
}

// What callbacks gave the library to keep.
[[gnu::noinline]] inline void keep_answers(ledger& ledger) {
  for (const loan* each = ledger.first; each != nullptr;) {
    const field& answer = *each->argument;
    if (!each->from_callback || !answer.means.is_kept) {
      each = each->next;
      continue;
    }
    keep_loans(ledger, answer, ledger.take([&](const loan& other) { return other.argument == &answer; }));
    each = ledger.first;
  }
}

// What a failed call on the handle will need: its error handlers, and any estate with its descriptor.
[[gnu::noinline]] inline void prepare_for_failure(ledger& ledger) {
  if (ledger.resources != nullptr && ledger.subject.what->means.part == role::creates &&
      !ledger.has_callers_resources) {
    ledger.subject_record().resources = join(*ledger.resources);
  }
  for (const field& item : ledger.function->parameters) {
    const shape& means = item.means;
    const word value = ledger.values[item.index];
    if (means.is == kind::descriptor && means.is_kept && ledger.resources != nullptr)
      hold_file(*ledger.resources, static_cast<int>(value), nullptr);
    if (means.is == kind::callback && means.called->handles_errors && ledger.made_by == caller::application) {
      handle_record& known = ledger.subject_record();
      (means.called->returns ? known.error_handler : known.error_jump) = {value, means.called};
    }
  }
}

// For a handle that has been made a copy of another.
[[gnu::noinline]] inline void inherit(ledger& ledger, word origin) {
  const handle_record* source = find_handle(origin);
  if (source == nullptr) {
    if (ledger.subject.record != nullptr) ledger.subject.record->pins_buffers = false;
    return;
  }
  ledger.subject_record().pins_buffers = source->pins_buffers;
  for (kept_argument* kept : source->kept) {
    if (kept == nullptr) continue;
    ++kept->owners;
    kept_argument*& place = kept_place(ledger, kept->argument);
    release(place);
    place = kept;
  }
}

// Once the library is done with a kept struct, the application may free it.
[[gnu::noinline]] inline void drop_finished_records(ledger& ledger, bool all) {
  for (kept_argument*& kept : ledger.subject.record->kept) {
    if (kept == nullptr || kept->argument->means.finished == no_sibling) continue;
    const auto is_done = [&](const loan& each) { return each.what == kept->argument && each.finished; };
    if (all || ledger.find(is_done) != nullptr) recycle_kept(ledger, kept);
  }
}

// Without this, draining a large input through a small output would copy it again for every call.
[[gnu::noinline]] inline void keep_pending_input(ledger& ledger) {
  loan* pending = ledger.take([](const loan& each) {
    return each.what->means.moves != cursor::none && !each.written && each.is_copy() &&
           (each.used != 0 || each.carried_over) && each.size - each.used > input_lookahead;
  });
  if (pending == nullptr) return;
  ledger.recycle(pending->next);
  pending->next = nullptr;
  pending->original += pending->used;
  pending->view += pending->used;
  pending->size -= pending->used;
  handle_record& known = ledger.subject_record();
  ledger.recycle(known.pending_input);
  known.pending_input = pending;
}

inline void end_subject(ledger& ledger) {
  handle_record* known = ledger.subject.record;
  if (known != nullptr) {
    if (!ledger.subject.detached) process().handles->remove(*known);
    recycle_loans_of(ledger, *known);
    destroy_handle_record(*known);
  }
  ledger.subject = {};
}

inline void update_subject(ledger& ledger, word result, bool has_copies) {
  const shape& means = ledger.subject.what->means;
  const bool failed = ledger.function->failed(result);
  if (means.part == role::destroys) {
    if (!means.survives(result)) return end_subject(ledger);
    if (ledger.subject.detached) process().handles->insert(*ledger.subject.record);
    ledger.subject.detached = false;
    return;
  }
  // An older record stays, since the call may have been made on a live handle.
  if (failed && ledger.subject.is_new) return end_subject(ledger);
  if (ledger.subject.record != nullptr) {
    if (means.part == role::creates && !failed) {
      recycle_loans_of(ledger, *ledger.subject.record);
      ledger.subject.record->forget();
    }
    drop_finished_records(ledger, means.part == role::resets && !failed);
  }
  if (has_copies) keep_pending_input(ledger);
  if (ledger.first != nullptr && !(failed && means.part == role::creates)) keep_answers(ledger);
  if (failed) return;
  if (means.origin != no_sibling) inherit(ledger, ledger.values[means.origin]);
  if (ledger.has_kept) keep_arguments(ledger);
  prepare_for_failure(ledger);
  if (means.has_notes) means.take_notes(arguments{ledger.values, result}, ledger.subject_record().notes);
  if (means.may_pin) {
    const int pins = means.pins(arguments{ledger.values, result});
    if (pins > 0 || (pins == 0 && ledger.subject.record != nullptr))
      ledger.subject_record().pins_buffers = pins > 0;
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
