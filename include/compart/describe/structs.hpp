#pragma once

#include <compart/describe/describe.hpp>
#include <compart/describe/members.hpp>

// Joins the fields that a wrapper lists with the rest of their struct.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct member_type {
  type_chain chain;
  bool holds_pointer;
};
template <class T>
inline constexpr member_type member_type_of{chain_of<T>, holds_pointer<T>()};

// A field's label stands for its number, and so hides a word of that name.
consteval shape meaning_of(const shape& means) { return means; }
__attribute__((
    unavailable("compart: a field has the name of this word. Write it in full, as "
                "compart::words::opaque"))) consteval shape
meaning_of(std::uint8_t /*label*/) {
  return {};
}

struct field_source {
  const char* name;
  std::size_t offset;
  const member_type& type;
  shape means;
};

template <std::size_t Count>
consteval bool is_covered(const described<Count>& fields, std::size_t offset, std::size_t size) {
  for (std::size_t index = 0; index < fields.count; ++index) {
    if (fields.items[index].overlaps(offset, size)) return true;
  }
  return false;
}

// `size` is zero if the fields need not cover the struct.
template <std::size_t Count>
consteval described<Count> describe_fields(std::size_t size, const field_source (&sources)[Count]) {
  if (Count > most_fields) return {{}, 0, {mistake::too_large}};
  described<Count> fields{};
  type_chain chains[Count];
  for (std::size_t index = 0; index < Count; ++index) {
    const field_source& source = sources[index];
    if (source.offset + source.type.chain.links[0].size > UINT16_MAX) return {{}, 0, {mistake::too_large}};
    chains[index] = source.type.chain;
    field& item = fields.items[index] =
        make_field(source.name, source.offset, index, source.type.chain, source.means);
    item.hides_pointer = source.type.holds_pointer && item.means.is == kind::value;
    // What only the library understands crosses as it is.
    if (item.means.is == kind::opaque && item.type.is == type_facts::category::aggregate)
      item.means.is = kind::value;
    for (std::size_t other = 0; other < index; ++other) {
      if (fields.items[other].overlaps(item.offset, item.type.size))
        item.is_alternative = fields.items[other].is_alternative = true;
    }
  }
  fields.checked = check_fields(fields.items, chains, Count, fields.pointers);
  // A gap that is too small for a pointer is padding.
  for (std::size_t index = 0; index <= Count; ++index) {
    const std::size_t start = index != Count ? fields.items[index].offset + fields.items[index].type.size : 0;
    fields.has_gap |= start + sizeof(void*) <= size && !is_covered(fields, start, sizeof(void*));
  }
  return fields;
}

// Adds the numbers that were left out. A pointer that was is a mistake, whose position is its offset.
template <class Struct, bool HasGap, std::size_t Count>
consteval auto with_unlisted_numbers(const described<Count>& listed) {
  if constexpr (!HasGap) {
    return listed;
  } else {
    constexpr const member_list& members = members_of<Struct>;
    described<Count + members.count> all{{}, listed.pointers, listed.checked, Count};
    for (std::size_t index = 0; index < Count; ++index) all.items[index] = listed.items[index];
    if (all.checked.found != mistake::none) return all;
    if (!members.is_exact || sizeof(Struct) > UINT16_MAX) all.checked = {mistake::field_missing};
    for (std::size_t index = 0; index < members.count && all.checked.found == mistake::none; ++index) {
      const member& each = members.items[index];
      if (is_covered(listed, each.offset, each.type.size)) continue;
      if (each.type.is == type_facts::category::pointer || (each.is_union && each.type.size >= sizeof(void*)))
        all.checked = {mistake::pointer_missing, static_cast<int>(each.offset)};
      all.items[all.count] = make_field("that is not listed", each.offset, all.count, {{each.type}}, {});
      ++all.count;
    }
    return all;
  }
}

consteval record make_record(const char* name, std::size_t size, bool library_owned, field_list fields) {
  record made{name, size, library_owned, outline_of(fields), fields};
  for (const field& item : fields) {
    if (item.hides_pointer) made.hides_pointer = true;
  }
  return made;
}

template <class Struct>
inline constexpr field whole_state{"that holds the state", 0, 0, false, false, facts_of<Struct>(), {}, {}};

template <class Struct>
consteval record describe_state(const char* name) {
  return make_record(name, sizeof(Struct), false, {&whole_state<Struct>, 1});
}

}  // namespace compart::detail
#pragma GCC visibility pop
