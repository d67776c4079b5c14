#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_HAS_CXX_NAMES
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <stdexcept>
#include <string_view>

#include <compart/safe.hpp>

namespace compart {

/// A string whose characters are always in SAFE. std::basic_string would keep a short one in the object.
/// For what is missing here, convert it to std::string_view.
class safe_string {
 public:
  using value_type = char;
  using size_type = std::size_t;
  using iterator = char*;
  using const_iterator = const char*;
  static constexpr size_type npos = std::string_view::npos;

  safe_string() = default;
  safe_string(const char* text) : safe_string{std::string_view{text}} {}  // NOLINT: as std::string converts
  safe_string(const char* text, size_type size) : safe_string{std::string_view{text, size}} {}
  explicit safe_string(std::string_view text) { append(text); }
  safe_string(size_type count, char character) { resize(count, character); }
  template <class Iterator, class = typename std::iterator_traits<Iterator>::value_type>
  safe_string(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<char>(*first));
  }

  safe_string& operator=(std::string_view text) {
    assign(text);
    return *this;
  }
  safe_string& operator=(const char* text) { return *this = std::string_view{text}; }
  safe_string& assign(std::string_view text) { return replace(0, npos, text); }

  operator std::string_view() const noexcept { return {c_str(), size()}; }  // NOLINT: as std::string converts

  [[nodiscard]] size_type size() const noexcept { return characters_.empty() ? 0 : characters_.size() - 1; }
  [[nodiscard]] size_type length() const noexcept { return size(); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] size_type capacity() const noexcept {
    return std::max<size_type>(characters_.capacity(), 1) - 1;
  }

  [[nodiscard]] const char* c_str() const noexcept { return characters_.empty() ? "" : characters_.data(); }
  [[nodiscard]] const char* data() const noexcept { return c_str(); }
  [[nodiscard]] char* data() {
    if (characters_.empty()) characters_.push_back('\0');
    return characters_.data();
  }

  [[nodiscard]] iterator begin() { return data(); }
  [[nodiscard]] iterator end() { return data() + size(); }
  [[nodiscard]] const_iterator begin() const noexcept { return data(); }
  [[nodiscard]] const_iterator end() const noexcept { return data() + size(); }
  char& operator[](size_type index) { return data()[index]; }
  const char& operator[](size_type index) const noexcept { return data()[index]; }
  [[nodiscard]] char& at(size_type index) { return data()[&view().at(index) - c_str()]; }
  [[nodiscard]] const char& at(size_type index) const { return view().at(index); }
  [[nodiscard]] char& front() { return *begin(); }
  [[nodiscard]] char& back() { return end()[-1]; }
  [[nodiscard]] const char& front() const { return *begin(); }
  [[nodiscard]] const char& back() const { return end()[-1]; }

  void reserve(size_type size) { characters_.reserve(with_terminator(size)); }
  void shrink_to_fit() { characters_.shrink_to_fit(); }
  void swap(safe_string& other) noexcept { characters_.swap(other.characters_); }

  /// Characters that are cut off are zeroed.
  void resize(size_type size, char fill = '\0') {
    const size_type old_size = this->size();
    if (size < old_size) std::fill_n<volatile char*>(characters_.data() + size, old_size - size, '\0');
    characters_.resize(with_terminator(size));
    if (size > old_size) std::fill_n(characters_.data() + old_size, size - old_size, fill);
  }
  void clear() { resize(0); }
  void push_back(char character) { resize(size() + 1, character); }
  void pop_back() { resize(size() - 1); }

  safe_string& replace(size_type position, size_type count, std::string_view text) {
    count = view().substr(position, count).size();
    if (!text.empty() && !std::less<>{}(text.data(), c_str()) &&
        std::less<>{}(text.data(), c_str() + size())) {
      return replace(position, count, safe_string{text});  // it points into this string
    }
    const size_type tail = size() - position - count, new_size = size() - count + text.size();
    if (new_size > size()) resize(new_size);
    std::string_view::traits_type::move(data() + position + text.size(), data() + position + count, tail);
    text.copy(data() + position, text.size());
    resize(new_size);
    return *this;
  }
  safe_string& append(std::string_view text) { return replace(size(), 0, text); }
  safe_string& append(const char* text, size_type size) { return append({text, size}); }
  safe_string& insert(size_type position, std::string_view text) { return replace(position, 0, text); }
  safe_string& erase(size_type position = 0, size_type count = npos) { return replace(position, count, {}); }
  safe_string& operator+=(std::string_view text) { return append(text); }
  safe_string& operator+=(char character) { return append(&character, 1); }

  [[nodiscard]] safe_string substr(size_type position = 0, size_type count = npos) const {
    return safe_string{view().substr(position, count)};
  }
  [[nodiscard]] size_type find(std::string_view text, size_type from = 0) const noexcept {
    return view().find(text, from);
  }
  [[nodiscard]] size_type find(char character, size_type from = 0) const noexcept {
    return view().find(character, from);
  }
  [[nodiscard]] bool starts_with(std::string_view text) const noexcept {
    return view().substr(0, text.size()) == text;
  }
  [[nodiscard]] bool ends_with(std::string_view text) const noexcept {
    return size() >= text.size() && view().substr(size() - text.size()) == text;
  }

  friend safe_string operator+(safe_string left, std::string_view right) { return std::move(left += right); }
  friend bool operator==(const safe_string& left, std::string_view right) noexcept {
    return left.view() == right;
  }
  friend bool operator==(const safe_string& left, const safe_string& right) noexcept {
    return left == right.view();
  }
  friend bool operator==(const safe_string& left, const char* right) noexcept { return left.view() == right; }
#if __cplusplus >= 202002L
  friend auto operator<=>(const safe_string& left, const safe_string& right) noexcept {
    return left.view() <=> right.view();
  }
#endif

 private:
  [[nodiscard]] std::string_view view() const noexcept { return *this; }

  static size_type with_terminator(size_type size) {
    if (size == npos) throw std::length_error{"compart::safe_string is too long"};
    return size + 1;
  }

  safe_vector<char> characters_;  // with the terminator; empty until it is first written
};

}  // namespace compart

template <>
struct std::hash<compart::safe_string> : std::hash<std::string_view> {};
#endif
