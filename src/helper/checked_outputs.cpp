#include "checked_outputs.hpp"

#include <compart/marshal/buffer.hpp>
#include <compart/marshal/rows.hpp>

namespace compart::detail::remote {
namespace {

// A caller may give far more room than it expects to be used.
constexpr std::size_t most_compared = std::size_t{16} << 20;

// The sizes in bytes that the library may have meant by its result and its integer outputs.
call_vector<std::size_t> stated_sizes(const ledger& call, const field& buffer, word result) {
  const signature& type = *call.function;
  const siblings around = parameters_of(type, call.values, result);
  call_vector<std::size_t> sizes;
  const auto add = [&](std::size_t count) {
    const std::size_t size = saturated_product(count, std::max<std::size_t>(buffer.element.size, 1));
    sizes.push_back(size);
    // As fread counts items.
    if (const amount& length = buffer.means.length; length.from == amount::source::product) {
      for (const std::uint8_t factor : {length.first, length.second})
        sizes.push_back(saturated_product(size, around.number(factor)));
    }
  };
  if (type.result.type.is == type_facts::category::integer) add(around.result_length);
  for (const field& item : type.parameters) {
    const shape& means = item.means;
    if (means.is == kind::buffer && flows_out(means.way) && !means.length.is_set() &&
        means.behind == indirection::none && item.element.is == type_facts::category::integer &&
        around.has(item))
      add(around.number(item.index));
  }
  return sizes;
}

// Fast libraries use the rest of an output as scratch. So where `.used` is a number that the library stated,
// it is believed unless another of them fits exactly. The last byte written may look like the marker.
bool has_lost_output(const call_vector<std::size_t>& stated, std::size_t used, std::size_t written) {
  if (written <= used) return false;
  if (used == 0 || std::ranges::find(stated, used) == stated.end()) return true;
  return std::ranges::any_of(stated, [&](std::size_t each) { return each - written <= 1; });
}

}  // namespace

void checked_outputs::mark(ledger& call, loan& lent) {
  const shape& means = lent.what->means;
  const bool has_used = lent.parent == nullptr && means.used_length.is_set();
  if (lent.of == loan::type::rows) return mark_rows(call, lent);
  if (lent.of != loan::type::bytes || !lent.is.written || lent.is.from_callback ||
      !(has_used || is_measured(lent)))
    return;
  const std::size_t size = std::min(lent.size, most_compared);
  if (flows_in(means.way)) return outputs_.push_back({&lent, 0, size});
  // The marshaller may have marked all of it, or the start.
  const word marker = lent.marker != 0 ? lent.marker : new_marker(call);
  fill_with_marker(lent.bytes, size, marker);
  outputs_.push_back({&lent, marker, size});
}

void checked_outputs::mark_rows(ledger& call, loan& lent) {
  const shape& means = lent.what->means;
  // A shorter row could be taken for the marker.
  if (!lent.is.written || flows_in(means.way) || !means.used_length.is_set() || lent.what->name != nullptr ||
      lent.row_size < shortest_tail || lent.size > most_compared ||
      std::ranges::count(lent.rows, word{0}) != 0)
    return;
  const word marker = new_marker(call);
  const std::size_t table = lent.rows.size_bytes();
  fill_with_marker(lent.bytes + table, lent.size - table, marker);
  outputs_.push_back({&lent, marker, lent.size});
}

bool checked_outputs::output::is_unchanged(std::size_t offset) const {
  return lent->bytes[offset] == (marker != 0 ? marker_at(marker, offset) : bytes_at(lent->original)[offset]);
}

std::optional<std::size_t> checked_outputs::output::first_gap() const {
  // Elsewhere the marshaller leaves out what still holds the marker.
  if (marker == 0 || !is_measured(*lent)) return std::nullopt;
  const std::size_t end = std::min(lent->used, size);
  std::size_t run = 0;
  for (std::size_t offset = 0; offset < end; ++offset) {
    run = is_unchanged(offset) ? run + 1 : 0;
    if (run == shortest_gap || (run >= shortest_tail && offset + 1 == end)) return offset + 1 - run;
  }
  return std::nullopt;
}

// Of what follows the used part with no gap.
std::size_t checked_outputs::output::end_of_writing() const {
  std::size_t end = lent->used;
  for (std::size_t offset = end; offset < size && offset - end < shortest_gap; ++offset) {
    if (!is_unchanged(offset)) end = offset + 1;
  }
  return end;
}

// Up to the first that has been left alone.
std::size_t checked_outputs::output::rows_written() const {
  for (std::size_t index = 0; index < lent->rows.size(); ++index) {
    const std::size_t end = offset_of_row(*lent, index) + lent->row_size;
    std::size_t offset = end - lent->row_size;
    while (offset != end && is_unchanged(offset)) ++offset;
    if (offset == end) return index;
  }
  return lent->rows.size();
}

std::optional<finding> checked_outputs::find_mistake_in_rows(const ledger& call, const output& rows,
                                                             word result) {
  const field& what = *rows.lent->what;
  const siblings around = parameters_of(*call.function, call.values, result);
  const std::size_t used = around.count(what.means.used_length), written = rows.rows_written();
  // As with bytes, the library's own count is believed over what looks like scratch.
  const bool is_stated =
      call.function->result.type.is == type_facts::category::integer && used == around.result_length;
  if (written == used || (written > used && is_stated)) return std::nullopt;
  const os::text<320> name = described_place{&what, &what}.name();
  return finding{
      written > used
          ? fmt::format("wrote more of {} than the program gets", name.c_str())
          : fmt::format("left part of {} unwritten that its description counts as written", name.c_str()),
      "correct .used(length)", fmt::format("That counts {} rows, and {} were written.", used, written)};
}

std::optional<finding> checked_outputs::find_mistake(ledger& call, word result) const {
  if (call.function->failed(result)) return std::nullopt;
  for (const output& each : outputs_) {
    const loan& lent = *each.lent;
    if (lent.of == loan::type::rows) {
      if (std::optional<finding> found = find_mistake_in_rows(call, each, result)) return found;
      continue;
    }
    const auto name = [&] { return std::string{described_place{lent.argument, lent.what}.name().c_str()}; };
    const bool is_cursor = lent.what->means.moves != cursor::none;
    if (const std::optional<std::size_t> gap = each.first_gap()) {
      return finding{fmt::format("left part of {} unwritten that its description counts as written", name()),
                     is_cursor ? "write inout in place of out" : "correct .used(length), or write inout",
                     fmt::format("That counts {} bytes, and the gap starts at offset {}.", lent.used, *gap)};
    }
    if (is_cursor) continue;
    if (const std::size_t written = each.end_of_writing();
        has_lost_output(stated_sizes(call, *lent.what, result), lent.used, written)) {
      return finding{fmt::format("wrote more of {} than the program gets", name()), "correct .used(length)",
                     fmt::format("That counts {} bytes, and {} were written.", lent.used, written)};
    }
  }
  return std::nullopt;
}

}  // namespace compart::detail::remote
