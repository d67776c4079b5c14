#pragma once

#include <compart/marshal/twin.hpp>

// A stream's buffer in a synced struct. Its copy stays with the twin, since the library may hold pointers
// into it while a callback runs.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// This much of an input's copy is compared before the library goes on with it, and the rest once it has read
// it.
inline constexpr std::size_t twin_lookahead = 256;

inline void skip_in_loan(loan& window, std::size_t count) {
  window.original += count;
  window.view = window.view + count;
  window.size -= count;
  if (window.is_copy()) window.bytes += count;
}

// `is_refilled` says that the application has put new input there, perhaps at the same address.
inline library_address push_cursor(ledger& ledger, twin& owner, const field& item, const siblings& around,
                                   bool is_refilled) {
  const address_range rest{around.pointer(item), around.number(item.means.length.first)};
  const auto is_its = [&](const loan& each) { return each.what == &item; };
  loan* window = find_in(owner.loans, is_its);
  const std::size_t offset = window != nullptr ? rest.begin - window->original : 0;
  bool is_good = window != nullptr && offset <= window->size &&
                 (rest.size <= window->size - offset || (offset == 0 && window->is.cut));
  if (is_good && window->is_copy() && !window->is.written) {
    is_good = false;
    until_fault([&] {
      is_good =
          !is_refilled && std::memcmp(window->bytes + offset, rest.data(),
                                      std::min({rest.size, window->size - offset, twin_lookahead})) == 0;
    });
    window->is.carried_over = true;
  }
  if (is_good) {
    skip_in_loan(*window, offset);
    window->size = std::min(window->size, rest.size);
    return window->view;
  }
  ledger.spare_loans.recycle(take_from(owner.loans, is_its));
  if (rest.begin == 0) return {};
  window = &lend_bytes(ledger, item, rest, item.means.way, nullptr);
  prepend(owner.loans, take_from(ledger.loans, [&](const loan& each) { return &each == window; }));
  return window->view;
}

// Returns the pointer that the application should see. `is_full` says that the library has filled an output,
// whatever its cursor says.
inline word pull_cursor(ledger& ledger, twin& owner, const field& item, const struct_versions& seen,
                        bool is_full) {
  const std::size_t before = seen.as_lent.number(item.means.length.first),
                    left = seen.now.number(item.means.length.first);
  const word moved = seen.now.pointer(item) - seen.as_lent.pointer(item);
  loan* window = find_in(owner.loans, [&](const loan& each) { return each.what == &item; });
  if (moved > (window != nullptr ? std::min(window->size, before) : 0) || left != before - moved)
    reject_cursor(ledger, item, seen);
  if (window == nullptr) return seen.before.pointer(item);
  if (window->is.written) {
    if (is_full || moved != 0) copy_output(ledger, *window, is_full ? window->size : moved);
  } else if (window->is.carried_over && moved > twin_lookahead &&
             std::memcmp(window->bytes, bytes_at(window->original), moved) != 0) {
    ledger.refuse(item,
                  "the library read stale input, which was changed after an earlier call had been given it");
  }
  // What has been skipped has to be wiped too.
  if (window->is_copy() && in_safe(window->original)) window->copy.secret_bytes = window->copy.size;
  skip_in_loan(*window, moved);
  return window->original;
}

}  // namespace compart::detail
#pragma GCC visibility pop
