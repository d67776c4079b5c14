#pragma once

#include <compart/marshal/ledger.hpp>

// An array of buffers, such as an image's rows, in one copy: a mapping for each would soon reach the kernel's
// limit. The copy holds the pointers, then the rows, and the last row ends at the guard page.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The loan's `used` is the size of a row.
template <class Visit>
void for_each_row(const loan& rows, Visit visit) {
  const std::size_t count = load_word(rows.before);
  for (std::size_t index = 0; index < count; ++index) {
    const word original = load_word(bytes_at(rows.original) + index * sizeof(word));
    const word view = rows.view + rows.size - (count - index) * rows.used;
    if (original != 0) visit(index, bytes_at(original), bytes_at(view), within_block(original, rows.used));
  }
}

[[gnu::noinline]] inline void copy_rows(loan& rows, std::size_t count, std::size_t row_size) {
  store_word(rows.before, count);
  rows.used = row_size;
  rows.size = count * sizeof(word) + round_up(count * row_size, sizeof(word));
  rows.view = rows.copy.open(rows.size);
  for_each_row(rows, [&](std::size_t index, const std::byte* original, std::byte* view, std::size_t size) {
    store_word(bytes_at(rows.view) + index * sizeof(word), address_of(view));
    if (flows_in(rows.what->means.way)) copy_counted(view, original, size);
  });
}

[[gnu::noinline]] inline void return_rows(const loan& rows) {
  for_each_row(rows, [](std::size_t, std::byte* original, const std::byte* view, std::size_t size) {
    copy_counted(original, view, size);
  });
}

// Before an error handler, which may not return: the application expects to find what has been decoded so
// far.
[[gnu::cold]] inline void publish_partial_outputs(const ledger& ledger) {
  for (loan* each = ledger.first; each != nullptr; each = each->next) {
    if (each->finished || !each->is_copy() || each->parent != nullptr || each->what->means.way != flow::both)
      continue;
    if (each->of == loan::type::rows) return_rows(*each);
    if (each->of == loan::type::bytes && each->written)
      copy_counted(bytes_at(each->original), bytes_at(each->view), each->size);
    each->finished = each->of == loan::type::rows || each->of == loan::type::bytes;
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
