#include "lent_memory.hpp"

#include <compart/describe/values.hpp>
#include <compart/fault/report.hpp>
#include <compart/marshal/ledger.hpp>

namespace compart::detail::remote {
namespace {

// Visits the original and the copy of each piece.
template <class Copy>
void copy_pieces(const lent_memory& lent, std::size_t size, const char* access, Copy copy) {
  bool is_done = false;
  until_fault([&] {
    if (lent.of == lent_memory::type::bytes && lent.bytes != nullptr)
      copy(bytes_at(lent.original), lent.bytes, size);
    const std::size_t count = lent.of == lent_memory::type::rows ? lent.before.size() / sizeof(word) : 0;
    for (std::size_t index = 0; index < count; ++index) {
      const word row = load_word(&lent.before[index * sizeof(word)]);
      if (row != 0)
        copy(bytes_at(row), lent.bytes + lent.size - (count - index) * lent.used,
             within_bounds(row, lent.used));
    }
    is_done = true;
  });
  if (!is_done)
    throw breach{violation_kind::crash,
                 fmt::format("crash on {} of {}, which leads to memory that cannot be used", access,
                             label(*lent.what).c_str())};
}

}  // namespace

void copy_in(const lent_memory& lent) {
  copy_pieces(lent, lent.size, "read", [](const std::byte* original, std::byte* copy, std::size_t size) {
    copy_counted(copy, original, size);
  });
}

void copy_out(const lent_memory& lent, std::size_t size) {
  copy_pieces(lent, size, "write", [](std::byte* original, const std::byte* copy, std::size_t piece) {
    copy_counted(original, copy, piece);
  });
}

std::size_t within_bounds(word pointer, std::size_t size) {
  const word start = process().safe_mapped->range().begin;
  return pointer < start && !in_safe(pointer) ? std::min(size, start - pointer) : within_block(pointer, size);
}

}  // namespace compart::detail::remote
