#pragma once

#include <charconv>

#include "address_space.hpp"

namespace hostile {

// Works out a script's values, such as a0+8@, from left to right.
struct value_reader {
  std::span<const word> arguments;
  const std::map<std::string_view, word>& names;
  address_space& memory;

  [[nodiscard]] word value_of(std::string_view text) const {
    word value = 0;
    for (char sign = '+';; text.remove_prefix(1)) {
      const std::string_view term = text.substr(0, text.find_first_of("+-@"));
      if (sign == '@') {
        const word address = std::exchange(value, 0);
        memory.read(&value, address, sizeof value);
      }
      value += sign == '-' ? -value_of_term(term) : value_of_term(term);
      text.remove_prefix(term.size());
      if (text.empty()) return value;
      sign = text.front();
    }
  }

  // What means nothing is zero, so that every input can be played.
  [[nodiscard]] word value_of_term(std::string_view term) const {
    if (term.size() == 2 && term[0] == 'a' && term[1] >= '0' && term[1] <= '9')
      return arguments[static_cast<std::size_t>(term[1] - '0')];
    if (term == "own") return address_space::own;
    if (const auto named = names.find(term); named != names.end()) return named->second;
    const bool is_hexadecimal = term.starts_with("0x");
    word number = 0;
    std::from_chars(term.data() + (is_hexadecimal ? 2 : 0), term.data() + term.size(), number,
                    is_hexadecimal ? 16 : 10);
    return number;
  }
};

}  // namespace hostile
