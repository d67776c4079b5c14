// A function of the server's own with a deliberate flaw. FIXED stands for the change that mends it.

#include "quote.hpp"

#include <fmt/format.h>

#include <charconv>
#include <climits>

http::response answer_quote(std::span<const char> body) {
  constexpr int cents_each = 1'999;
  int count = 0;
  std::from_chars(body.data(), body.data() + body.size(), count);
  if (count <= 0) return {400, "give a count\n"};
#ifdef FIXED
  if (count > INT_MAX / cents_each) return {400, "that is too many\n"};
#endif
  return {200, fmt::format("{} cents\n", count * cents_each)};
}
