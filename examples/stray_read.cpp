// A library indexes a table with a number from its input, and the input aims it at a key.

#include <fmt/format.h>

#include <array>
#include <string_view>

#include "greeter/greeter.hpp"

int main() {
  const compart::safe_string key = "the key that must not leave";

  std::array<char, 32> reply{};
  const auto distance = reinterpret_cast<unsigned long>(key.data()) - greeter_table_address();
  const long hostile_index = static_cast<long>(distance) / static_cast<long>(reply.size());

  const int length = greeter_reply(hostile_index, reply.data(), reply.size());
  if (length < 0) {
    fmt::print("The call failed.\n");
    return 1;
  }
  fmt::print("The library leaked {:?}\n", std::string_view{reply.data(), static_cast<std::size_t>(length)});
}
