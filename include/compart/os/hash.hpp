#pragma once

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// FNV-1a. Patch files store its results, so it may never change.
inline std::uint64_t hash_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF2'9CE4'8422'2325;
  for (const char each : bytes) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100'0000'01B3;
  return hash;
}

}  // namespace compart::detail
#pragma GCC visibility pop
