// Buffers whose length is a constant that no type shows.

#include <charconv>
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

}  // namespace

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
