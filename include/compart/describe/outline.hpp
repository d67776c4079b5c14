#pragma once

#include <compart/describe/signature.hpp>

// Works out at compile time which calls may take the short cut.

#pragma GCC visibility push(hidden)
namespace compart::detail {

constexpr outline outline_of(field_list fields) {
  outline made{.is_complete = fields.fixed == 0};
  for (std::size_t index = 0; index < fields.count && index < most_fields; ++index) {
    if ((fields.pointers >> index & 1) == 0) continue;
    const field& item = fields.items[index];
    const shape& means = item.means;
    if (item.offset >= largest_record) return {};
    const std::uint32_t bit = 1U << (item.offset / sizeof(word));
    made.pointers |= bit;
    made.is_complete &= item.offset % sizeof(word) == 0 && means.behind == indirection::none &&
                        !means.is_kept && !item.is_alternative;
    if (means.moves == cursor::none) {
      made.fixed |= bit;
      made.hooks |= means.is == kind::callback ? bit : 0;
      made.is_complete &= means.is == kind::callback || means.is == kind::user_data || means.is == kind::text;
    } else if (made.cursor_count == outline::most_cursors || means.length.first >= fields.count) {
      made.is_complete = false;
    } else {
      const field& length = fields.items[means.length.first];
      const field& position = means.position < fields.count ? fields.items[means.position] : length;
      made.cursors[made.cursor_count++] = {means.moves, static_cast<std::uint8_t>(length.type.size),
                                           item.offset, length.offset, position.offset};
      made.is_complete &= length.means.is == kind::value && position.means.is == kind::value &&
                          !length.type.is_signed && !position.type.is_signed &&
                          length.type.size == position.type.size;
    }
  }
  return made;
}

consteval bool is_number_or_input(const field& item) {
  const shape& means = item.means;
  const bool is_input =
      (means.is == kind::buffer && means.way == flow::in && !means.has_record) || means.is == kind::text;
  return item.type.is == type_facts::category::integer ||
         (is_input && means.behind == indirection::none && !means.used_length.is_set() && !means.is_kept &&
          means.moves == cursor::none && !means.is_synced);
}

consteval bool may_need_no_copy(field_list parameters, const field& result) {
  std::size_t watched = 0;
  for (std::size_t index = 0; index < parameters.count; ++index) {
    const shape& means = parameters.items[index].means;
    if (is_number_or_input(parameters.items[index])) continue;
    const bool only_used = means.is == kind::handle ? means.part == role::uses
                                                    : means.is == kind::record && means.way == flow::both;
    if (!only_used || means.behind != indirection::none || means.is_kept || means.origin != no_sibling ||
        means.may_pin || means.has_notes || means.notes_first || means.is_checked || means.may_hand_over ||
        means.is_supplied || means.is_synced) {
      return false;
    }
    const record& type = *means.layout;
    if (type.library_owned ? type.fields.pointers != 0 : !type.outlined.is_complete) return false;
    watched += type.library_owned ? 0 : 1;
  }
  return parameters.count <= arch::short_cut_arguments && watched <= most_watched_records &&
         (result.type.is == type_facts::category::integer || result.type.is == type_facts::category::nothing);
}

}  // namespace compart::detail
#pragma GCC visibility pop
