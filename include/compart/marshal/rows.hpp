#pragma once

#include <compart/marshal/copying.hpp>
#include <compart/marshal/function.hpp>
#include <compart/marshal/marker.hpp>

// An array of buffers, such as an image's rows, in one copy: a mapping for each would soon reach the kernel's
// limit. The copy holds the pointers, then the rows, and the last row ends at the guard page.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::size_t offset_of_row(const loan& lent, std::size_t index) {
  return lent.size - (lent.rows.size() - index) * lent.used + lent.rows[index] % lent.what->means.alignment;
}

template <class Visit>
void for_each_row(const loan& lent, Visit visit) {
  for (std::size_t index = 0; index < lent.rows.size(); ++index) {
    const word row = lent.rows[index];
    if (row != 0) visit(bytes_at(row), offset_of_row(lent, index), within_bounds(row, lent.row_size));
  }
}

// Takes the rows as the application has them now. Their contents are only for a library that reads them.
[[gnu::cold, gnu::noinline]] inline void copy_rows_in(ledger& ledger, loan& lent, bool has_contents) {
  copy_or_reject(ledger, *lent.what, "read", [&] {
    std::memcpy(lent.rows.data(), bytes_at(lent.original), lent.rows.size_bytes());
    for (std::size_t index = 0; index < lent.rows.size(); ++index) {
      const library_address row = lent.view + offset_of_row(lent, index);
      store_word(lent.bytes + index * sizeof(word), lent.rows[index] != 0 ? row.bits : 0);
      if (is_hidden(ledger, *lent.what, lent.rows[index], flow::both) && in_safe(lent.rows[index]))
        lent.copy.secret_bytes = lent.size;
    }
    if (!has_contents) return;
    for_each_row(lent, [&](const std::byte* row, std::size_t offset, std::size_t size) {
      std::memcpy(lent.bytes + offset, row, size);
      count_copied(ledger, size);
    });
  });
  ledger.memory->note_given(lent.view, bytes_in(lent.bytes, lent.size), false);
}

[[gnu::cold, gnu::noinline]] inline void copy_rows_out(ledger& ledger, const loan& lent,
                                                       std::size_t count = SIZE_MAX) {
  const std::size_t end = lent.size - (lent.rows.size() - std::min(count, lent.rows.size())) * lent.used;
  note_taken(ledger, lent, 0, end);
  copy_or_reject(ledger, *lent.what, "write", [&] {
    for_each_row(lent, [&](std::byte* row, std::size_t offset, std::size_t size) {
      if (offset >= end) return;
      const word marker = std::rotr(lent.marker, static_cast<int>(8 * (offset % sizeof(word))));
      marker == 0
          ? (void)std::memcpy(row, lent.bytes + offset, size)
          : (void)marked_output{lent.bytes + offset, marker, 1, shortest_tail}.copy_written(row, size);
      count_copied(ledger, size);
    });
  });
}

// Here `used` counts rows.
[[gnu::cold, gnu::noinline]] inline void settle_rows(ledger& ledger, const loan& lent,
                                                     const siblings& around) {
  const amount& used = lent.what->means.used_length;
  const std::size_t count =
      used.is_set() && lent.what->name == nullptr ? around.count(used) : lent.rows.size();
  if (count > lent.rows.size())
    ledger.bad_result("it claims to have used {} rows of {}, which has {}", count, label(*lent.what).c_str(),
                      lent.rows.size());
  copy_rows_out(ledger, lent, count);
}

[[gnu::cold, gnu::noinline]] inline library_address lend_rows(ledger& ledger, const field& what,
                                                              std::span<const word> rows,
                                                              const siblings& around) {
  const shape& means = what.means;
  const word pointer = address_of(rows.data());
  // A free hook gets a block of SAFE only by way of its copy, even if the library may read the original.
  const flow use = means.stays_in_place && has_granted_hook(ledger) ? flow::both : flow::in;
  word copied = is_hidden(ledger, what, pointer, use) ? pointer : 0;  // one that has to be, hidden if any is
  for (const word row : rows) {
    if (row != 0 && needs_copy(ledger, what, row, means.way) &&
        (copied == 0 || ledger.memory->can_reach(copied)))
      copied = row;
  }
  if (copied == 0) return {pointer};
  const std::size_t row_size = rows.empty() ? 0 : around.size(what, means.length);
  const std::size_t stride =
      row_size < process().safe.size ? round_up(row_size + means.alignment - 1, means.alignment) : row_size;
  const std::size_t size = saturated_product(rows.size(), stride);
  if (!can_copy(ledger, what, copied, size)) return {pointer};
  if (size > process().safe.size) ledger.refuse(what, "its rows are more than the machine's memory");

  loan& lent =
      ledger.add(loan::type::rows, what, nullptr, pointer, rows.size_bytes() + round_up(size, sizeof(word)));
  lent.is.written = flows_out(means.way) && !means.stays_in_place;
  lent.used = stride;
  lent.row_size = row_size;
  lent.make_room_for_rows(rows.size());
  open_copy(ledger, lent, placement::before_guard);
  if (!flows_in(means.way) && !means.used_length.is_set())
    fill_with_marker(lent.bytes, lent.size, lent.marker = new_marker(ledger));
  // Those that stay in place are read when a call uses them.
  copy_rows_in(ledger, lent, flows_in(means.way) && !means.stays_in_place);
  return lent.view;
}

}  // namespace compart::detail
#pragma GCC visibility pop
