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
inline kept_argument*& kept_place(ledger& book, const field* argument) {
  auto& places = book.subject_record().kept;
  auto* place = std::find_if(std::begin(places), std::end(places), [&](const kept_argument* each) {
    return each != nullptr && each->argument == argument;
  });
  if (place == std::end(places)) place = std::find(std::begin(places), std::end(places), nullptr);
  if (place == std::end(places)) {
    os::die("{} would make one handle keep more than {} arguments.", book.function->name, std::size(places));
  }
  return *place;
}

// The pages of its copies serve later calls, or each stream would map its own.
inline void recycle_kept(ledger& book, kept_argument*& kept) {
  if (kept != nullptr && kept->owners == 1) book.recycle(std::exchange(kept->loans, nullptr));
  release(kept);
}

inline void recycle_loans_of(ledger& book, handle_record& known) {
  for (kept_argument*& each : known.kept) recycle_kept(book, each);
  book.recycle(std::exchange(known.pending_input, nullptr));
}

inline void keep_loans(ledger& book, const field& argument, loan* loans) {
  if (loans == nullptr && book.subject.record == nullptr) return;
  kept_argument*& place = kept_place(book, &argument);
  recycle_kept(book, place);
  if (loans == nullptr) return;
  place = make_private<kept_argument>();
  place->argument = &argument;
  place->loans = loans;
  place->owners = 1;
}

[[gnu::noinline]] inline void keep_arguments(ledger& book) {
  book.function->parameters.for_each_pointer([&](const field& item) {
    if (!item.means.is_kept || item.means.is == kind::handle) return;
    const bool lent_again = item.means.finished != no_sibling;
    keep_loans(book, item, book.take([&](const loan& each) {
      if (each.argument != &item) return false;
      return lent_again ? each.what == &item : each.is_copy() || in_safe(each.original);
    }));
  });
}

// What callbacks gave the library to keep.
[[gnu::noinline]] inline void keep_answers(ledger& book) {
  for (const loan* each = book.first; each != nullptr;) {
    const field& answer = *each->argument;
    if (!each->from_callback || !answer.means.is_kept) {
      each = each->next;
      continue;
    }
    keep_loans(book, answer, book.take([&](const loan& other) { return other.argument == &answer; }));
    each = book.first;
  }
}

// What a failed call on the handle will need: its error handlers, and any estate with its descriptor.
[[gnu::noinline]] inline void prepare_for_failure(ledger& book) {
  if (book.holdings != nullptr && book.subject.what->means.part == role::creates &&
      !book.has_callers_estate) {
    book.subject_record().holdings = join(*book.holdings);
  }
  for (const field& item : book.function->parameters) {
    const shape& means = item.means;
    const word value = book.values[item.index];
    if (means.is == kind::descriptor && means.is_kept && book.holdings != nullptr)
      hold_file(*book.holdings, static_cast<int>(value), nullptr);
    if (means.is == kind::callback && means.called->handles_errors && book.made_by == caller::application) {
      handle_record& known = book.subject_record();
      (means.called->returns ? known.error_handler : known.error_jump) = {value, means.called};
    }
  }
}

// For a handle that has been made a copy of another.
[[gnu::noinline]] inline void inherit(ledger& book, word origin) {
  const handle_record* source = find_handle(origin);
  if (source == nullptr) {
    if (book.subject.record != nullptr) book.subject.record->pins_buffers = false;
    return;
  }
  book.subject_record().pins_buffers = source->pins_buffers;
  for (kept_argument* kept : source->kept) {
    if (kept == nullptr) continue;
    ++kept->owners;
    kept_argument*& place = kept_place(book, kept->argument);
    release(place);
    place = kept;
  }
}

// Once the library is done with a kept struct, the application may free it.
[[gnu::noinline]] inline void drop_finished_records(ledger& book, bool all) {
  for (kept_argument*& kept : book.subject.record->kept) {
    if (kept == nullptr || kept->argument->means.finished == no_sibling) continue;
    const auto is_done = [&](const loan& each) { return each.what == kept->argument && each.finished; };
    if (all || book.find(is_done) != nullptr) recycle_kept(book, kept);
  }
}

// Without this, draining a large input through a small output would copy it again for every call.
[[gnu::noinline]] inline void keep_pending_input(ledger& book) {
  loan* pending = book.take([](const loan& each) {
    return each.what->means.moves != cursor::none && !each.written && each.is_copy() &&
           (each.used != 0 || each.carried_over) && each.size - each.used > input_lookahead;
  });
  if (pending == nullptr) return;
  book.recycle(pending->next);
  pending->next = nullptr;
  pending->original += pending->used;
  pending->view += pending->used;
  pending->size -= pending->used;
  handle_record& known = book.subject_record();
  book.recycle(known.pending_input);
  known.pending_input = pending;
}

inline void end_subject(ledger& book) {
  handle_record* known = book.subject.record;
  if (known != nullptr) {
    if (!book.subject.detached) process().handles->remove(*known);
    recycle_loans_of(book, *known);
    destroy_handle_record(*known);
  }
  book.subject = {};
}

inline void update_subject(ledger& book, word result, bool has_copies) {
  const shape& means = book.subject.what->means;
  const bool failed = book.function->failed(result);
  if (means.part == role::destroys) {
    if (!means.survives(result)) return end_subject(book);
    if (book.subject.detached) process().handles->insert(*book.subject.record);
    book.subject.detached = false;
    return;
  }
  // An older record stays, since the call may have been made on a live handle.
  if (failed && book.subject.is_new) return end_subject(book);
  if (book.subject.record != nullptr) {
    if (means.part == role::creates && !failed) {
      recycle_loans_of(book, *book.subject.record);
      book.subject.record->forget();
    }
    drop_finished_records(book, means.part == role::resets && !failed);
  }
  if (has_copies) keep_pending_input(book);
  if (book.first != nullptr && !(failed && means.part == role::creates)) keep_answers(book);
  if (failed) return;
  if (means.origin != no_sibling) inherit(book, book.values[means.origin]);
  if (book.has_kept) keep_arguments(book);
  prepare_for_failure(book);
  if (means.has_notes) means.take_notes(arguments{book.values, result}, book.subject_record().notes);
  if (means.may_pin) {
    const int pins = means.pins(arguments{book.values, result});
    if (pins > 0 || (pins == 0 && book.subject.record != nullptr))
      book.subject_record().pins_buffers = pins > 0;
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
