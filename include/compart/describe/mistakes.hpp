#pragma once

#include <compart/describe/describe.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The compiler shows Position beside the message: the parameter or field from 0, or -1 for the result.
template <mistake Found, int Position>
consteval bool declaration_is_right() {
  using enum mistake;
  static_assert(Found != wrong_count,
                "compart: write one (description) for each parameter, or () if there is none");
  static_assert(Found != pointer_undescribed,
                "compart: this pointer has no description. Write in(length), out(length), inout, c_string, "
                "uses(handle), callback(type) or user_data; for a T**, array_of, through or yields");
  static_assert(Found != not_a_pointer, "compart: this is not a pointer. Write (value)");
  static_assert(Found != not_a_pointer_to_pointer, "compart: array_of, through and yields describe a T**");
  static_assert(Found != struct_by_value,
                "compart: only scalars can be passed by value. A result may be a struct of up to 16 bytes: "
                "write returns(value.of(type))");
  static_assert(Found != length_missing,
                "compart: a buffer of bytes needs a length. Write in(length_at(N)) or in(fixed(N))");
  static_assert(Found != struct_undescribed,
                "compart: describe this struct with COMPART_STRUCT and write inout(type), or declare it with "
                "COMPART_HANDLE and write uses(type)");
  static_assert(Found != wrong_struct,
                "compart: the description is of another struct, or of one with pointers in an output array");
  static_assert(Found != writes_to_const, "compart: this points to const. Write in, not out or inout");
  static_assert(
      Found != bad_sibling,
      "compart: a length must name an integer or a pointer to one, and copy_of or part_of a handle. "
      "Parameters count from 0");
  static_assert(Found != callback_mismatch,
                "compart: a function pointer needs COMPART_CALLBACK and callback(type), and nothing else "
                "takes them");
  static_assert(Found != result_undescribed,
                "compart: the result is a pointer with no description. Write returns(creates(handle)) or "
                "returns(borrowed(c_string)), for example");
  static_assert(Found != result_lifetime_missing,
                "compart: say how long the result lasts: constant(...), borrowed(...) or owned(...)");
  static_assert(Found != format_misplaced,
                "compart: the last two descriptions must be (format)(format_arguments)");
  static_assert(Found != no_handle, "compart: kept() needs a handle in the same call to keep it with");
  static_assert(Found != field_missing,
                "compart: list every field of the struct, since its layout cannot be worked out");
  static_assert(
      Found != pointer_missing,
      "compart: list every field of the struct that is a pointer or a union. One is at this offset");
  static_assert(Found != setting_takes_pointer,
                "compart: a function that sets something may take only numbers");
  static_assert(Found != two_conditions,
                "compart: pins_buffers_if excludes hands_over_if, and only_if excludes file_if and may_free");
  static_assert(Found != too_large,
                "compart: the limits are 20 parameters, 64 listed fields, and 256 bytes in a struct that is "
                "not synced(...)");
  return true;
}

}  // namespace compart::detail
#pragma GCC visibility pop
