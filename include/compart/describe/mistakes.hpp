#pragma once

#include <algorithm>
#include <string>

#include <compart/describe/describe.hpp>

// A mistake is a call of an unavailable function. Unlike a static_assert in a template, its error is one
// line, at the user's declaration, with the template's arguments in it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

template <std::size_t Size>
struct text_of {
  constexpr text_of() = default;
  consteval text_of(const char (&literal)[Size]) {
    std::copy_n(literal, Size, text);
  }  // NOLINT(google-explicit-constructor)
  char text[Size] = {};
};

template <mistake Found>
struct mistake_is {};

struct place_text {
  char text[32] = {};
};

consteval place_text place_of(verdict checked, const field* items) {
  place_text place;
  std::size_t size = 0;
  const auto add = [&](const char* text) {
    while (*text != '\0' && size + 1 < sizeof place.text) place.text[size++] = *text++;
  };
  const auto add_number = [&](int number) {
    int unit = 1;
    while (unit * 10 <= number) unit *= 10;
    for (; unit != 0; unit /= 10) place.text[size++] = static_cast<char>('0' + number / unit % 10);
  };
  if (checked.found == mistake::none || checked.position == verdict::whole) return place;
  if (checked.position == verdict::result) return add("the result"), place;
  if (checked.found == mistake::pointer_missing) return add("offset "), add_number(checked.position), place;
  const char* field_name = items[checked.position].name;
  field_name != nullptr ? (add("field "), add(field_name))
                        : (add("parameter "), add_number(checked.position));
  return place;
}

// clang shows an array as text only if that fills it.
template <place_text Place>
inline constexpr auto exact_text = [] {
  text_of<std::char_traits<char>::length(Place.text) + 1> made;
  std::copy_n(Place.text, sizeof made.text, made.text);
  return made;
}();

template <text_of Of, text_of At>
constexpr bool mistake_in(mistake_is<mistake::none> /*unused*/) {
  return true;
}

#define COMPART_DETAIL_MISTAKE(found, advice)                                                              \
  template <text_of Of, text_of At>                                                                        \
  __attribute__((unavailable("compart: " advice))) constexpr bool mistake_in(mistake_is<mistake::found>) { \
    return true;                                                                                           \
  }                                                                                                        \
  static_assert(true)

COMPART_DETAIL_MISTAKE(wrong_count, "write one (description) for each parameter, or () if there is none");
COMPART_DETAIL_MISTAKE(pointer_undescribed,
                       "this pointer has no description. Write in(length), out(length), inout, c_string, "
                       "uses(handle), callback(type) or user_data; for a T**, array_of, through or "
                       "yields");
COMPART_DETAIL_MISTAKE(not_a_pointer, "this is not a pointer. Write (value)");
COMPART_DETAIL_MISTAKE(not_a_pointer_to_pointer, "array_of, through and yields describe a T**");
COMPART_DETAIL_MISTAKE(struct_by_value,
                       "only scalars can be passed by value. A result may be a struct of up to 16 bytes: "
                       "write returns(value.of(type))");
COMPART_DETAIL_MISTAKE(length_missing,
                       "a buffer of bytes needs a length. Write in(length_at(N)) or in(fixed(N))");
COMPART_DETAIL_MISTAKE(struct_undescribed,
                       "describe this struct with COMPART_STRUCT and write inout(type), or declare it "
                       "with COMPART_HANDLE and write uses(type)");
COMPART_DETAIL_MISTAKE(wrong_struct,
                       "the description is of another struct, or of one with pointers in an output array");
COMPART_DETAIL_MISTAKE(writes_to_const, "this points to const. Write in, not out or inout");
COMPART_DETAIL_MISTAKE(bad_sibling,
                       "a length must name an integer or a pointer to one, and copy_of or part_of a "
                       "handle. Parameters count from 0");
COMPART_DETAIL_MISTAKE(length_undescribed,
                       "a buffer takes its length from this, so it cannot be opaque. Write in, out or inout");
COMPART_DETAIL_MISTAKE(callback_mismatch,
                       "a function pointer needs COMPART_CALLBACK and callback(type), and nothing else "
                       "takes them");
COMPART_DETAIL_MISTAKE(result_undescribed,
                       "the result is a pointer with no description. Write returns(creates(handle)) or "
                       "returns(borrowed(c_string)), for example");
COMPART_DETAIL_MISTAKE(result_lifetime_missing,
                       "say how long the result lasts: constant(...), borrowed(...) or owned(...)");
COMPART_DETAIL_MISTAKE(format_misplaced, "the last two descriptions must be (format)(format_arguments)");
COMPART_DETAIL_MISTAKE(no_handle, "kept() needs a handle in the same call to keep it with");
COMPART_DETAIL_MISTAKE(field_missing,
                       "list every field of the struct, since its layout cannot be worked out");
COMPART_DETAIL_MISTAKE(pointer_missing,
                       "list every field of the struct that is a pointer or a union. One is at this "
                       "offset");
COMPART_DETAIL_MISTAKE(setting_takes_pointer, "a function that sets something may take only numbers");
COMPART_DETAIL_MISTAKE(two_conditions,
                       "pins_buffers_if excludes hands_over_if, and only_if excludes file_if and "
                       "may_free");
COMPART_DETAIL_MISTAKE(too_large,
                       "the limits are 20 parameters, 64 listed fields, and 256 bytes in a struct that "
                       "is not synced(...)");

#undef COMPART_DETAIL_MISTAKE

}  // namespace compart::detail
#pragma GCC visibility pop
