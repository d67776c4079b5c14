// Buffers whose length is a constant that no type shows.

#include <charconv>
#include <climits>
#include <sstream>
#include <utility>

#include "rules.hpp"

namespace compart::wrap {
namespace {

// Zero unless the word is a number or a macro for one, and small enough for fixed().
std::uint32_t constant_in(const c_header& header, const std::string& word) {
  const auto macro = header.positive_constants.find(word);
  const std::string digits = macro != header.positive_constants.end() ? std::to_string(macro->second) : word;
  std::uint32_t number = 0;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, number).ptr == end ? number : 0;
}

// Of the integer that the name ends with, as in load_be32 or put_uint16_le. Zero if there is none.
std::size_t bytes_in_name(const name_words& name) {
  std::vector<std::string> words = name.all();
  const bool ends_in_order = name.ends_with("le be");
  if (ends_in_order) words.pop_back();
  if (words.size() < 2 || !is_among(words.back(), "16 24 32 64") ||
      !(ends_in_order || is_among(words[words.size() - 2], "int uint u i le be")))
    return 0;
  return std::stoul(words.back()) / CHAR_BIT;
}

}  // namespace

std::optional<description> stored_integer(const call& of, std::size_t index) {
  const c_type& element = *of.parameters()[index].type.target;
  const std::size_t bytes = bytes_in_name(of.name);
  // In chars it may be decimal, and with more parameters it may lie at an offset.
  if (bytes == 0 || !element.is_byte() || element.is_char || of.parameters().size() > 2) return std::nullopt;
  const bool loads = of.parameters().size() == 1;
  const c_type& number = loads ? of.function.result : of.parameters()[1 - index].type;
  if (!number.is_integer() || number.size < bytes || element.is_const != loads ||
      !of.name.has(loads ? "get read load" : "put write save store"))
    return std::nullopt;
  return description{fmt::format("{}(fixed({}))", loads ? "in" : "inout", bytes),
                     fmt::format("one integer of {} bytes, by the function's name.", bytes)};
}

std::optional<description> length_in_comment(const call& of, std::size_t index) {
  const c_variable& parameter = of.parameters()[index];
  if (!parameter.type.target->is_byte()) return std::nullopt;
  std::istringstream text{parameter.comment};
  std::string noun, link, amount;
  for (std::string word; text >> word;) {
    const bool is_exact = link == "exactly" || (link == "of" && is_among(noun, "buffer Buffer array Array"));
    const std::uint32_t bytes = word == "bytes" && is_exact ? constant_in(of.work.header, amount) : 0;
    if (bytes != 0)
      return description{fmt::format("fixed({})", bytes),
                         fmt::format("by the comment, it has {} bytes.", amount)};
    noun = std::exchange(link, std::exchange(amount, word));
  }
  return std::nullopt;
}

}  // namespace compart::wrap
