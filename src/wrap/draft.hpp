#pragma once

#include <fmt/format.h>

#include <stdexcept>

#include "c_declarations.hpp"

// What the rules produce.

namespace compart::wrap {

// A rule throws this where it would sooner ask than guess.
struct question : std::runtime_error {
  using runtime_error::runtime_error;
};

// Text in the vocabulary of COMPART_WRAP.
struct description {
  std::string text;
  std::string guess{};  // empty if types and attributes settle it
};

// The descriptions of a function's parameters, or of a struct's fields, and the guesses behind them.
struct description_list {
  std::string text;
  std::vector<std::string> guesses, questions;

  [[nodiscard]] bool has_synced_memory() const { return text.find("(synced(") != std::string::npos; }

  // Returns the rule's text, or ? if it had a question.
  template <class Rule>
  std::string answer_of(const std::string& subject, Rule rule) {
    try {
      const description found = rule();
      if (!found.guess.empty()) guesses.push_back(subject + ": " + found.guess);
      return found.text;
    } catch (const question& asked) {
      questions.push_back(subject + ": " + asked.what());
      return "?";
    }
  }
};

struct drafted_function {
  const c_function* declared;
  description_list described;  // it ends with the outcome

  [[nodiscard]] bool is_open() const { return !described.questions.empty(); }
};

struct drafted_type {
  std::string macro, name, c_type;
  description_list described{};
  bool needs_alias = false;  // the C type has names in it that the vocabulary could hide
};

struct draft {
  std::vector<drafted_type> types;
  std::vector<drafted_function> functions;

  [[nodiscard]] bool has_synced_memory() const {
    return std::ranges::any_of(functions, [](const drafted_function& each) {
      return !each.is_open() && each.described.has_synced_memory();
    });
  }
};

inline std::string label_of(const c_variables& all, std::size_t index) {
  return all[index].name.empty() ? fmt::format("parameter {}", index) : all[index].name;
}

}  // namespace compart::wrap
