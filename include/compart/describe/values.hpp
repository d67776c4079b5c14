#pragma once

#include <algorithm>
#include <cstring>

#include <compart/describe/signature.hpp>
#include <compart/describe/words.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline word load_word(const void* place) {
  word value = 0;
  std::memcpy(&value, place, sizeof value);
  return value;
}

inline void store_word(void* place, word value) { std::memcpy(place, &value, sizeof value); }

inline word extended(word bits, type_facts type) {
  const unsigned unused = 64 - 8 * std::clamp<unsigned>(type.size, 1, sizeof(word));
  if (type.is_signed && type.is == type_facts::category::integer) {
    return static_cast<word>(static_cast<std::int64_t>(bits << unused) >> unused);
  }
  return bits << unused >> unused;
}

inline word load_integer(const std::byte* place, type_facts type) {
  if (type.size == sizeof(word)) return load_word(place);
  // In a variable of its own, since reading a word that was stored in part stalls the CPU.
  if (std::uint32_t half = 0; type.size == sizeof half) {
    std::memcpy(&half, place, sizeof half);
    return extended(half, type);
  }
  word bits = 0;
  std::memcpy(&bits, place, type.size);
  return extended(bits, type);
}

// A negative length covers nothing.
inline std::size_t as_length(word value, type_facts type) {
  return type.is_signed && static_cast<std::int64_t>(value) < 0 ? 0 : value;
}

// The arguments of a call or the fields of a struct, with their descriptions.
struct siblings {
  const field_list& fields;
  const std::byte* bytes;
  word result = 0;
  std::size_t result_length = 0;  // zero if the call failed
  const handle_notes* notes = nullptr;

  [[nodiscard]] arguments for_wrapper() const { return {bytes, result, notes}; }
  [[nodiscard]] bool has(const field& item) const {
    return !item.means.is_conditional || item.means.tests(for_wrapper());
  }

  // Whether another member of its union is in use, so that its bytes are that one's.
  [[nodiscard]] bool is_overlaid(const field& item) const {
    return item.is_alternative && !has(item) && fields.any([&](const field& other) {
      return other.overlaps(item.offset, item.type.size) && has(other);
    });
  }

  [[nodiscard]] word pointer(const field& item) const { return load_word(bytes + item.offset); }

  // An integer, or the integer that a pointer points to.
  [[nodiscard]] std::size_t number(std::uint8_t index) const {
    const field& item = fields.items[index];
    if (item.means.is != kind::buffer)
      return as_length(load_integer(bytes + item.offset, item.type), item.type);
    const word place = pointer(item);
    return place == 0 ? 0 : as_length(load_integer(bytes_at(place), item.element), item.element);
  }

  [[nodiscard, gnu::noinline]] std::size_t count(const amount& length) const {
    using enum amount::source;
    switch (length.from) {
      case fixed: return length.count;
      case sibling: return number(length.first);
      case product: return saturated_product(number(length.first), number(length.second));
      case amount::source::result: return result_length;
      case computed:
      case by_first: return length.compute(for_wrapper());
      case unset:
      case terminator: break;
    }
    return 1;
  }

  [[nodiscard]] std::size_t size(const field& item, const amount& length) const {
    return saturated_product(count(length), std::max<std::size_t>(item.element.size, 1));
  }
};

inline siblings parameters_of(const signature& function, const word* values) {
  return {function.parameters, reinterpret_cast<const std::byte*>(values)};
}

inline siblings parameters_of(const signature& function, const word* values, word result) {
  return {function.parameters, reinterpret_cast<const std::byte*>(values), result,
          function.failed(result) ? 0 : as_length(result, function.result.type)};
}

// Tells apart what a library keeps for one parameter. Zero unless it keeps several.
[[gnu::cold]] inline word key_of(const field& what, const siblings& around) {
  word key = 0;
  for (const std::uint8_t index : what.means.keys) {
    if (index == no_sibling) break;
    const field& item = around.fields.items[index];
    const word value = around.pointer(item);
    const bool is_name = is_text(item.means.is) && value != 0;
    key = key * arch::encoding_factor +
          (is_name ? std::hash<std::string_view>{}(reinterpret_cast<const char*>(value)) : value);
  }
  return key;
}

// With the null that ends it, if one does.
inline std::size_t array_count(const amount& length, const word* elements, const siblings& around) {
  if (length.from != amount::source::terminator) return around.count(length);
  std::size_t count = 0;
  while (elements[count] != 0) ++count;
  return count + 1;
}

// How a report refers to a parameter, field or result.
[[gnu::cold]] inline os::text<96> label(const field& item) {
  os::text<96> text;
  if (item.name != nullptr) {
    text.add("the field {}", item.name);
  } else if (item.index == no_sibling) {
    text.add("the result");
  } else {
    text.add("argument {}", static_cast<int>(item.index));
  }
  return text;
}

}  // namespace compart::detail
#pragma GCC visibility pop
