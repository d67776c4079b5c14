#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The heap is cut into granules. A slab is one granule of equal blocks; a larger block is a run of them.
inline constexpr std::size_t granule_size = std::size_t{64} << 10;
inline constexpr std::size_t smallest_block = 16;
inline constexpr std::size_t largest_slab_block = std::size_t{16} << 10;

// Steps of 16 bytes up to 128, then four steps to each doubling.
constexpr std::size_t size_class_of(std::size_t size) {
  const std::size_t last = size == 0 ? 0 : size - 1;
  if (last < 128) return last / smallest_block;
  const auto doubling = static_cast<std::size_t>(std::bit_width(last)) - 1;
  return 4 * doubling - 24 + (last >> (doubling - 2));
}

constexpr std::size_t size_of_class(std::size_t size_class) {
  if (size_class < 8) return (size_class + 1) * smallest_block;
  return (size_class % 4 + 5) << (size_class / 4 + 3);
}

inline constexpr std::size_t size_class_count = size_class_of(largest_slab_block) + 1;
inline constexpr std::size_t most_cached_blocks = 24;

// A slab starts with one state for each block: the size asked for, or one of these.
using block_state = std::uint16_t;
inline constexpr block_state free_in_slab = 0x8000;  // plus the index of the next free block
inline constexpr block_state free_in_cache = 0xFFFF;

struct slab_layout {
  std::uint32_t block_size;
  std::uint32_t reciprocal;  // to divide by multiplying
  std::uint16_t first_block;
  std::uint16_t block_count;
  std::uint32_t cache_capacity;

  [[nodiscard]] constexpr std::size_t index_at(std::size_t offset) const {
    return ((offset - first_block) * reciprocal) >> 32;
  }
  [[nodiscard]] constexpr std::size_t offset_of(std::size_t index) const {
    return first_block + index * block_size;
  }
};

// Blocks end where the slab ends, so those of a power-of-two size are aligned to it.
inline constexpr auto slab_layouts = [] {
  std::array<slab_layout, size_class_count> layouts{};
  for (std::size_t size_class = 0; size_class < size_class_count; ++size_class) {
    const std::size_t size = size_of_class(size_class);
    const std::size_t count = granule_size / (size + sizeof(block_state));
    layouts[size_class] = {
        static_cast<std::uint32_t>(size),
        static_cast<std::uint32_t>(((std::size_t{1} << 32) + size - 1) / size),
        static_cast<std::uint16_t>(granule_size - count * size), static_cast<std::uint16_t>(count),
        static_cast<std::uint32_t>(std::clamp<std::size_t>(granule_size / 2 / size, 2, most_cached_blocks))};
  }
  return layouts;
}();

}  // namespace compart::detail
#pragma GCC visibility pop
