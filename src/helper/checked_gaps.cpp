#include "checked_gaps.hpp"

#include <cmath>
#include <compart/marshal/buffer.hpp>

namespace compart::detail::remote {
namespace {

constexpr std::size_t most_searched = std::size_t{1} << 20;
constexpr double random_bits_in_byte = 7, bits_of_proof = 32;

// The marker repeats with each word, and its bytes are drawn apart. Few values can fill a large share of one
// place in the words, so the larger that share, the less likely it is that the marker's byte is one of them.
bool has_short_gaps(const loan& lent, std::size_t begin, std::size_t end) {
  std::size_t matches[sizeof(word)] = {};
  for (std::size_t offset = begin, run = 0; offset < end; ++offset) {
    if (lent.bytes[offset] == marker_at(lent.marker, offset)) {
      ++run;
      continue;
    }
    for (run = run < shortest_gap ? run : 0; run != 0; --run) ++matches[(offset - run) % sizeof(word)];
  }
  const std::size_t words = round_up(end - begin, sizeof(word)) / sizeof(word);
  double bits = 0;
  for (const std::size_t each : matches) {
    if (each != 0)
      bits += std::max(
          0.0, random_bits_in_byte + std::log2(static_cast<double>(each) / static_cast<double>(words)));
  }
  return bits >= bits_of_proof;
}

}  // namespace

std::optional<finding> find_overwritten_gaps(const ledger& call) {
  for (const loan* each = call.loans; each != nullptr; each = each->next) {
    const shape& means = each->what->means;
    const bool has_rows = each->of == loan::type::rows;
    // Larger elements may have padding, and so have aligned rows.
    if (each->marker == 0 || !each->is.written || is_measured(*each) || each->what->element.size > 1 ||
        means.has_record || (has_rows ? each->used != each->row_size : each->of != loan::type::bytes))
      continue;
    const std::size_t begin = has_rows ? each->rows.size_bytes() : 0;
    if (!has_short_gaps(*each, begin, std::min(has_rows ? each->size : each->used, begin + most_searched)))
      continue;
    return finding{fmt::format("wrote only here and there in {}, so the program loses what lay between",
                               described_place{each->argument, each->what}.name().c_str()),
                   "write inout in place of out"};
  }
  return std::nullopt;
}

}  // namespace compart::detail::remote
