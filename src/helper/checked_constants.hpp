#pragma once

#include <compart/marshal/guarded_block.hpp>

#include "call_memory.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The copy of a library's constant lies among others, where reading past it would go unnoticed. This returns
// one that ends at a guard page, and the same one each time.
inline word guarded_constant(std::string_view lasting, const char* function, const field& what) {
  static auto& made = *new call_map<std::pair<const void*, std::size_t>, guarded_block>;
  const os::locked lock{sole_mutex<lock_rank::translation>()};
  const address_range pages =
      made.try_emplace({lasting.data(), lasting.size()}, lasting.size(), function, what)
          .first->second.pages();
  if (pages.size == 0) return address_of(lasting.data());
  return address_of(std::memcpy(bytes_at(pages.end() - lasting.size()), lasting.data(), lasting.size()));
}

}  // namespace compart::detail::remote
#pragma GCC visibility pop
