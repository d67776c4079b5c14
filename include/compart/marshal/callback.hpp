#pragma once

#include <compart/marshal/arguments.hpp>
#include <compart/marshal/hooks.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Before an error handler, which may not return: the application expects to find what has been decoded so
// far.
[[gnu::cold]] inline void publish_partial_outputs(ledger& ledger) {
  if (std::exchange(ledger.outputs, output_state::published) == output_state::published) return;
  for (loan* each = ledger.loans; each != nullptr; each = each->next) {
    if (!each->is_copy() || !each->is_readable_midway()) continue;
    each->of == loan::type::rows ? copy_rows_out(ledger, *each)
                                 : copy_output(ledger, *each, each->size, true);
  }
  settle_kept(ledger);
}

// A callback may raise the error with a call of its own, and the handler then leaves the call around it too.
[[gnu::cold]] inline void publish_before_error(ledger& failing) {
  publish_partial_outputs(failing);
  const used_handle* subject = failing.subject();
  for (level* each = failing.frame->outer; subject != nullptr && each != nullptr; each = each->outer) {
    ledger* outer = ledger_in(each);
    if (outer != nullptr && outer->function != nullptr && outer->subject() != nullptr &&
        outer->subject()->address == subject->address)
      publish_partial_outputs(*outer);
  }
}

// One call of a library to a function of the application's: the marshaller in reverse. It owns nothing, since
// the function may leave by longjmp.
class callback_call {
 public:
  callback_call(ledger& ledger, const callback_registry::entry& callback, const word* given)
      : ledger_{ledger}, memory_{*ledger.memory}, callback_{callback}, type_{*callback.type}, given_{given} {
    std::copy_n(given, type_.parameters.count, values_);
  }

  result_words run() {
    if (is_allocator_hook(type_)) {
      hook_call hook{ledger_, callback_, values_};
      checking([&] { hook.accept_arguments(); });
      return {hook.run(), 0};
    }
    checking([&] { accept_arguments(); });
    if (type_.handles_errors) {
      publish_before_error(ledger_);
    } else {
      ledger_.outputs = output_state::held_during_callback;
    }
    take_notes(false);
    const result_words result = memory_.call_application(type_, callback_.function, values_);
    if (!type_.returns) os::die("the callback {} returned, but its library expects it not to.", type_.name);

    const os::errno_keeper keeper;
    // Its own calls may have made records.
    for (used_handle& each : ledger_.handles()) {
      if (each.record == nullptr && each.what->means.part != role::destroys)
        each.record = hold(find_handle(each.address));
      if (each.record != nullptr && each.record->kept != nullptr && each.what->means.streams != flow::none)
        lend_newly_kept(ledger_, each);
    }
    // An error handler that returns is followed by the jump, and may have freed the outputs.
    if (!type_.handles_errors) ledger_.outputs = output_state::with_library;
    take_notes(true);
    const result_words lent = lend_answers(result);
    push_twins_after(ledger_, type_);
    // At once, since a call from a later callback may need them.
    if (used_handle* subject = ledger_.subject(); ledger_.grants != nullptr && subject != nullptr &&
                                                  subject != &ledger_.created && subject->record != nullptr &&
                                                  subject->record->is_listed)
      keep_grants(ledger_, *subject, is_answer);
    return lent;
  }

 private:
  template <class Check>
  void checking(Check check) {
    const os::errno_keeper keeper;
    const suspecting library{*ledger_.frame, memory_.is_isolated() ? nullptr : ledger_.frame};
    require_granted(ledger_, callback_);
    check();
  }

  void accept_arguments() {
    pull_twins(ledger_, &type_);
    siblings around = parameters_of(type_, values_);
    if (const handle_record* subject = ledger_.subject_record()) around.notes = &subject->notes;
    // A length may be behind a pointer, or be computed from a handle.
    for (const bool is_measured : {false, true}) {
      type_.parameters.for_each_pointer([&](const field& item) {
        if ((item.means.length.is_set() || item.means.behind != indirection::none) == is_measured &&
            given_[item.index] != 0)
          values_[item.index] = around.has(item) ? accept_argument(item, around) : 0;
      });
    }
    if (memory_.is_isolated()) show_fields_of_handles(ledger_);
  }

  word accept_argument(const field& item, const siblings& around) {
    const shape& means = item.means;
    const library_address given{given_[item.index]};
    if (const std::uint8_t length = means.length.first; length != no_sibling &&
                                                        type_.parameters.items[length].type.is_signed &&
                                                        static_cast<std::int64_t>(given_[length]) < 0)
      ledger_.bad_result("{} has a negative length", label(item).c_str());
    if (means.behind != indirection::yields && means.behind != indirection::through)
      return accept(ledger_, item, given, around, &type_);

    word element = 0;
    memory_.read(item, &element, given, sizeof element);
    slots_[item.index] =
        means.behind == indirection::yields ? not_yielded : accept(ledger_, item, {element}, around, &type_);
    shown_in_slots_[item.index] = slots_[item.index];
    return address_of(&slots_[item.index]);
  }

  // Of a handle as the callback starts, and of an output, with the call's own handle, as it returns.
  void take_notes(bool has_returned) {
    type_.parameters.for_each_pointer([&](const field& item) {
      const bool is_handle = item.means.is == kind::handle;
      if (!item.means.has_notes || is_handle == has_returned || values_[item.index] == 0 ||
          (!is_handle && ledger_.subject() == nullptr))
        return;
      const os::errno_keeper keeper;
      handle_record& handle =
          is_handle ? find_or_add_handle(values_[item.index]) : record_of(ledger_, *ledger_.subject());
      item.means.take_notes({values_, 0}, handle.notes);
    });
  }

  result_words lend_answers(result_words result) {
    const siblings around = parameters_of(type_, values_, result.first);
    type_.parameters.for_each_pointer([&](const field& item) {
      const shape& means = item.means;
      std::byte* place = bytes_at(values_[item.index]);
      if (place == nullptr || means.behind == indirection::array) return;
      if (means.behind != indirection::none && slots_[item.index] != shown_in_slots_[item.index]) {
        const word lent = lend_answer(item, slots_[item.index], around);
        write(item, bytes_in(&lent, sizeof lent));
      } else if (means.behind == indirection::none && means.is == kind::record && flows_out(means.way)) {
        answering(item, [&] { lend_pointers(ledger_, *means.layout, place, place); });
        if (address_of(place) != given_[item.index]) write(item, bytes_in(place, means.layout->size));
      }
    });
    memory_.export_changes(around);

    auto* bytes = reinterpret_cast<std::byte*>(&result);
    if (type_.result.type.is == type_facts::category::pointer) {
      result.first = lend_answer(type_.result, result.first, around);
    } else if (has_pointers(type_.result.means)) {
      answering(type_.result, [&] { lend_pointers(ledger_, *type_.result.means.layout, bytes, bytes); });
    }
    return result;
  }

  [[gnu::cold, gnu::noinline]] void write(const field& item, std::string_view content) {
    const suspecting library{*ledger_.frame, memory_.is_isolated() ? nullptr : ledger_.frame};
    memory_.write(item, {given_[item.index]}, content, true);
  }

  // An answer lasts until the same callback gives the next, so a long call does not pile up copies.
  template <class Lend>
  void answering(const field& what, Lend lend) {
    ledger_.spare_loans.recycle(take_from(
        ledger_.loans, [&](const loan& each) { return each.is.from_callback && each.argument == &what; }));
    const loan* earlier_loans = ledger_.loans;
    const grant* earlier_grants = ledger_.grants;
    ledger_.argument = &what;
    lend();
    for (loan* each = ledger_.loans; each != earlier_loans; each = each->next) each->is.from_callback = true;
    for (grant* each = ledger_.grants; each != earlier_grants; each = each->next) each->is_answer = true;
  }

  [[gnu::cold, gnu::noinline]] word lend_answer(const field& what, word pointer, const siblings& around) {
    // An empty buffer's address may be garbage.
    if (pointer == 0 || (what.means.is == kind::buffer && around.size(what, what.means.length) == 0))
      return memory_.is_isolated() ? 0 : pointer;
    answering(what, [&] { pointer = lend_element(ledger_, what, pointer, around).bits; });
    return pointer;
  }

  ledger& ledger_;
  library_memory& memory_;
  const callback_registry::entry& callback_;
  const signature& type_;
  const word* given_;
  word values_[most_parameters];
  // What a pointer to a pointer leads the application to, and what that held at first.
  word slots_[most_parameters], shown_in_slots_[most_parameters];
};

}  // namespace compart::detail
#pragma GCC visibility pop
