#include "names.hpp"

#include <algorithm>

namespace compart::wrap {
namespace {

// C names often run these on to what comes before.
constexpr word_list tails =
    "open close read write free alloc init printf len size name data buffer buf bytes";
constexpr word_list whole_words = "thread spread dealloc deinit uninit metadata resize rename";

template <class Match>
bool any_part(std::string_view list, char separator, Match match) {
  for (std::size_t at = 0; at < list.size();) {
    const std::size_t end = std::min(list.find(separator, at), list.size());
    if (match(list.substr(at, end - at))) return true;
    at = end + 1;
  }
  return false;
}

bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool starts_word(std::string_view name, std::size_t at) {
  if (at == 0) return false;
  const bool lower_follows = at + 1 < name.size() && is_lower(name[at + 1]);
  return is_digit(name[at]) != is_digit(name[at - 1]) ||
         (is_upper(name[at]) && (is_lower(name[at - 1]) || lower_follows));
}

}  // namespace

bool is_among(std::string_view word, word_list list) {
  return any_part(list, ' ', [&](std::string_view each) { return each == word; });
}

bool says(std::string_view comment, std::string_view phrases) {
  return any_part(phrases, '|',
                  [&](std::string_view each) { return comment.find(each) != std::string::npos; });
}

name_words::name_words(std::string_view name) {
  std::string word;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    const bool belongs = is_upper(letter) || is_lower(letter) || is_digit(letter);
    if (!belongs || starts_word(name, at)) {
      add(word);
      word.clear();
    }
    if (belongs) word += is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  add(word);
}

void name_words::add(const std::string& word) {
  const auto split_at = [&](std::string_view tail) {
    if (word.size() <= tail.size() || !word.ends_with(tail)) return false;
    words_.push_back(word.substr(0, word.size() - tail.size()));
    words_.emplace_back(tail);
    return true;
  };
  if (!word.empty() && (is_among(word, whole_words) || !any_part(tails, ' ', split_at)))
    words_.push_back(word);
}

std::string name_words::joined() const {
  std::string letters;
  for (const std::string& each : words_) letters += each;
  return letters;
}

std::vector<std::string> name_words::without(word_list list) const {
  std::vector<std::string> rest = words_;
  std::erase_if(rest, [&](const std::string& each) { return is_among(each, list); });
  return rest;
}

std::optional<std::vector<std::string>> name_words::after(word_list list) const {
  const auto last = std::find_if(words_.rbegin(), words_.rend(),
                                 [&](const std::string& each) { return is_among(each, list); });
  if (last == words_.rend()) return std::nullopt;
  return std::vector<std::string>{last.base(), words_.end()};
}

}  // namespace compart::wrap
