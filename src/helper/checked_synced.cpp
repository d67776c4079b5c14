#include "checked_synced.hpp"

#include <compart/marshal/indirect.hpp>
#include <compart/marshal/library_data.hpp>

namespace compart::detail::remote {
namespace {

// Calls visit(the struct's copy, the field's place).
template <class Visit>
void for_each_field_holding(const checked_copies& copies, word value, Visit visit) {
  for (const checked_copies::copy& each : copies.synced_structs()) {
    each.place.what->means.layout->fields.for_each_pointer([&](const field& item) {
      if (load_word(each.shared + item.offset) == value)
        visit(each, described_place{each.place.argument, &item});
    });
  }
}

}  // namespace

wire::page_rights rights_without_loan(const field& lent, std::size_t size, placement where) {
  using enum wire::page_rights;
  const shape& means = lent.means;
  const bool is_window =
      means.moves != cursor::none && lent.name != nullptr && where == placement::before_guard;
  // A row's copy is taken while the last field, whichever that was, still counts as being lent.
  const bool is_twin = means.is_synced && where == placement::stable && means.is != kind::handle &&
                       means.behind == indirection::none &&
                       (lent.name == nullptr || (means.has_record && size % means.layout->size == 0));
  if (!is_window && !is_twin) return read_write;
  if (means.way == flow::in) return wire::page_rights::read;
  // Other synced outputs start as the program's original, or with its kept fields.
  const auto is_kept = [](const field& item) { return item.means.is_kept; };
  const bool is_blank =
      is_window || (means.has_record && has_pointers(means) && !means.layout->fields.any(is_kept));
  return means.way == flow::out && is_blank ? write_first : read_write;
}

std::optional<finding> return_of_unkept_field(const checked_copies& copies, word user_data) {
  std::optional<finding> found;
  for_each_field_holding(copies, user_data, [&](const checked_copies::copy&, const described_place& place) {
    if (place.what->means.is == kind::user_data && !place.what->means.is_kept)
      found = finding{fmt::format("gave back {}", place.name().c_str()), "add .kept()"};
  });
  return found;
}

std::optional<finding> use_of_withheld_field(const checked_copies& copies, std::span<const word> arguments,
                                             word address) {
  // The stand-in is all ones, so a member's offset leads to a small odd address, as null would not.
  if (address + 1 >= arch::page_size || address % 2 == 0) return std::nullopt;
  std::string names;
  for_each_field_holding(copies, not_yielded,
                         [&](const checked_copies::copy& whole, const described_place& place) {
                           if (std::ranges::find(arguments, whole.bytes.begin) != arguments.end())
                             names += fmt::format("{}{}", names.empty() ? "" : " or ", place.name().c_str());
                         });
  if (names.empty()) return std::nullopt;
  return finding{fmt::format("followed {}, which this call does not give it", names),
                 "check its .streaming(way) and .only_if(f), or add .kept() if the struct is an output"};
}

}  // namespace compart::detail::remote
