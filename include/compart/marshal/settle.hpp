#pragma once

#include <cstring>

#include <compart/marshal/accept.hpp>
#include <compart/marshal/keep.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/marshal/settle_record.hpp>

// After a call: check what the library answered, and bring outputs back.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// How much of a string the library wrote. It may hold zeros of its own, but a copy starts as all zeros.
inline std::size_t written_text(const loan& lent, std::size_t limit) {
  const auto* text = reinterpret_cast<const char*>(lent.view);
  if (strnlen(text, limit) == limit) failed_check("{} has no terminating zero", label(*lent.what).c_str());
  if (!lent.is_copy()) return limit;
  std::size_t size = limit;
  while (size != 0 && text[size - 1] == '\0') --size;
  return std::min(size + 1, limit);
}

inline void settle_bytes(loan& lent, const siblings& around) {
  const shape& means = lent.what->means;
  if (means.moves == cursor::none) {
    const bool measured = lent.parent == nullptr && !lent.from_callback && means.used_length.is_set();
    lent.used = measured ? around.size(*lent.what, means.used_length) : lent.size;
    if (lent.used > lent.size) {
      failed_check("it claims to have used {} bytes of {}, which has {}", lent.used,
                   label(*lent.what).c_str(), lent.size);
    }
    if (means.holds_text && lent.used != 0) lent.used = written_text(lent, lent.used);
  }
  // A buffer that is only kept for later holds nothing yet.
  if (lent.written && lent.is_copy() && !(means.is_kept && means.way == flow::out)) {
    copy_counted(bytes_at(lent.original), bytes_at(lent.view), lent.used);
  }
}

// The library read further than was compared before the call.
[[gnu::noinline]] inline void verify_carried_input(const ledger& ledger, const loan& lent) {
  if (lent.used <= input_lookahead ||
      std::memcmp(bytes_at(lent.view), bytes_at(lent.original), lent.used) == 0)
    return;
  os::die(
      "{} read stale input: bytes in SAFE were changed after an earlier call had been given them. "
      "Pass only input that is final.",
      ledger.function->name);
}

[[gnu::noinline]] inline void settle_slot(ledger& ledger, const loan& slot, const siblings& around) {
  const word element = load_word(bytes_at(slot.view));
  if (element == load_word(slot.lent)) return;
  const word accepted = element != 0 ? accept_element(ledger, *slot.what, element, around, false) : 0;
  store_word(bytes_at(slot.original), accepted);
  if (accepted != 0 && slot.what->means.part == role::creates) {
    ledger.subject = {slot.what, accepted, find_handle(accepted), false};
  }
}

// Returns the result as the application should see it.
inline word check_and_copy_back(ledger& ledger, word result, bool& has_copies) {
  const signature& function = *ledger.function;
  const siblings around = parameters_of(function, ledger.values, result);
  const auto depends_on_others = [](const loan& each) {
    return each.of == loan::type::slot || each.what->means.used_length.is_set() ||
           each.what->means.moves != cursor::none;
  };
  // Lengths and cursors first, then the buffers that they measure.
  for (loan* each = ledger.first; each != nullptr; each = each->next) {
    has_copies |= each->is_copy();
    if (each->of == loan::type::record && each->written) record_settler{ledger, *each}.settle();
    if (each->of == loan::type::bytes && each->written && !depends_on_others(*each))
      settle_bytes(*each, around);
  }
  for (const loan* each = ledger.first; has_copies && each != nullptr; each = each->next) {
    if (each->carried_over) verify_carried_input(ledger, *each);
  }
  for (loan* each = ledger.first; each != nullptr; each = each->next) {
    if (each->of == loan::type::rows && each->written) return_rows(*each);
    if (each->of == loan::type::slot) settle_slot(ledger, *each, around);
    if (each->of == loan::type::bytes && depends_on_others(*each)) settle_bytes(*each, around);
  }

  if (function.result.type.is == type_facts::category::pointer) {
    result = accept(ledger, function.result, result, around);
    if (result != 0 && function.result.means.part == role::creates) {
      ledger.subject = {&function.result, result, find_handle(result), false};
    }
  }
  if (ledger.subject.what == nullptr) return result;
  // A new handle was checked when it was accepted.
  const shape& means = ledger.subject.what->means;
  if (means.layout->library_owned && means.layout->fields.pointers != 0 &&
      (means.part == role::uses || means.part == role::resets)) {
    check_visible_fields(ledger, *means.layout, {ledger.subject.address, means.layout->size});
  }
  return result;
}

inline word settle(level& frame, word result) {
  ledger& ledger = ledger_of(frame);
  bool has_copies = false;
  {
    const suspecting library{frame, &frame};
    result = check_and_copy_back(ledger, result, has_copies);
  }
  if (ledger.subject.what != nullptr) update_subject(ledger, result, has_copies);
  ledger.close();
  return result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
