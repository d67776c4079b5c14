#pragma once

#include <optional>
#include <string>
#include <vector>

namespace compart::wrap {

// Words with a space between each two.
using word_list = std::string_view;

bool is_among(std::string_view word, word_list list);

// A name as words in lower case: `readBufferSize2` is read, buffer, size and 2, and `fdopen` is fd and open.
class name_words {
 public:
  explicit name_words(std::string_view name);

  [[nodiscard]] const std::vector<std::string>& all() const { return words_; }
  [[nodiscard]] std::string joined() const;
  [[nodiscard]] bool has(word_list list) const { return after(list).has_value(); }
  [[nodiscard]] bool ends_with(word_list list) const {
    return !words_.empty() && is_among(words_.back(), list);
  }
  [[nodiscard]] std::vector<std::string> without(word_list list) const;
  // The words after the last that is in the list.
  [[nodiscard]] std::optional<std::vector<std::string>> after(word_list list) const;

 private:
  void add(const std::string& word);

  std::vector<std::string> words_;
};

// Whether a comment has one of these phrases, which have a bar between each two.
bool says(std::string_view comment, std::string_view phrases);

}  // namespace compart::wrap
