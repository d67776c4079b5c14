#include "comments.hpp"

namespace compart::wrap {
namespace {

bool is_letter_or_digit(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; }

std::string in_plain_words(std::string_view raw) {
  std::string plain;
  for (const char each : raw) {
    if (is_letter_or_digit(each)) {
      plain += static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
    } else if (!plain.ends_with(' ')) {
      plain += ' ';
    }
  }
  return plain;
}

// A command keeps an @, whichever mark it was written with.
std::vector<std::string> identifiers_and_commands(std::string_view raw) {
  std::vector<std::string> words{""};
  for (const char each : raw) {
    if (is_letter_or_digit(each) || each == '_') {
      words.back() += each;
    } else {
      words.emplace_back(each == '@' || each == '\\' ? "@" : "");
    }
  }
  std::erase(words, "");
  return words;
}

std::string comment_on_parameter(const std::vector<std::string>& words, const std::string& name) {
  std::string text;
  bool awaits_name = false, is_inside = false;
  for (const std::string& word : words) {
    if (word.starts_with('@')) {
      // Shorter ones only set the type face of the next word.
      if (word.size() > 2) is_inside = false;
      awaits_name = word == "@param";
    } else if (awaits_name) {
      is_inside = word == name;
      awaits_name = false;
    } else if (is_inside) {
      text += word + ' ';
    }
  }
  return text;
}

// The `[in]` of `param[in]` would be taken for a parameter's name.
std::string without_directions(std::string text) {
  for (const std::string_view each : {"[in]", "[out]", "[in,out]", "[in, out]"}) {
    for (std::size_t at = 0; (at = text.find(each, at)) != std::string::npos;)
      text.replace(at, each.size(), " ");
  }
  return text;
}

}  // namespace

void add_comments(c_function& function, std::string_view raw) {
  function.comment = in_plain_words(raw);
  if (function.comment.find(" param ") == std::string::npos) return;
  const std::vector<std::string> words = identifiers_and_commands(without_directions(std::string{raw}));
  for (c_variable& each : function.parameters) each.comment = comment_on_parameter(words, each.name);
}

}  // namespace compart::wrap
