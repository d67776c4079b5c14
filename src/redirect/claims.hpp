#pragma once

#include <compart/live/refusal.hpp>
#include <compart/os/memory.hpp>
#include <map>
#include <vector>

// Who has changed which code of this process. The repairs' mutex guards it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct code_claims {
  std::string holder;  // for messages
  std::vector<address_range> ranges;
  std::map<word, std::string> first_bytes;  // of what has been overwritten

  static std::multimap<const void*, code_claims>& by_owner() {
    static auto& all = *new std::multimap<const void*, code_claims>;
    return all;
  }

  // Empty if no other owner has any of it.
  static std::string holder_of(address_range code, const void* asker) {
    for (const auto& [owner, claims] : by_owner()) {
      if (owner != asker &&
          std::ranges::any_of(claims.ranges, [&](address_range each) { return each.overlaps(code); }))
        return claims.holder;
    }
    return "";
  }

  // As it was before any patch.
  static std::string first_bytes_of(address_range code) {
    std::string bytes{reinterpret_cast<const char*>(code.begin), code.size};
    for (const auto& [owner, claims] : by_owner()) {
      for (const auto& [address, first] : claims.first_bytes) {
        for (std::size_t index = 0; index < first.size(); ++index) {
          if (code.contains(address + index)) bytes[address + index - code.begin] = first[index];
        }
      }
    }
    return bytes;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
