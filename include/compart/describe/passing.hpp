#pragma once

#include <compart/describe/values.hpp>

// Which registers a described function's values go in.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool is_floating(type_facts type) { return type.is == type_facts::category::floating; }

// Each half of a struct goes in a floating-point register if it holds nothing else.
inline bool is_floating_half(const field& result, std::size_t half) {
  if (result.type.is != type_facts::category::aggregate) return is_floating(result.type);
  return !result.means.layout->fields.any(
      [&](const field& item) { return item.offset / sizeof(word) == half && !is_floating(item.type); });
}

inline void read_arguments(const signature& type, const arch::incoming_arguments& incoming, word* values) {
  arch::argument_reader reader{incoming};
  for (const field& item : type.parameters)
    values[item.index] = extended(reader.next(is_floating(item.type)), item.type);
}

inline arch::result_registers registers_for(const field& result, result_words value) {
  if (result.type.is != type_facts::category::aggregate) return {{value.first, 0}, {value.first, 0}};
  arch::result_registers registers{};
  const bool first = is_floating_half(result, 0), second = is_floating_half(result, 1);
  (first ? registers.floats : registers.integers)[0] = value.first;
  (second ? registers.floats : registers.integers)[first == second ? 1 : 0] = value.second;
  return registers;
}

// A scalar's register may have garbage in its upper bits.
inline result_words extended(result_words value, const field& result) {
  if (result.type.is != type_facts::category::aggregate) value.first = extended(value.first, result.type);
  return value;
}

}  // namespace compart::detail
#pragma GCC visibility pop
