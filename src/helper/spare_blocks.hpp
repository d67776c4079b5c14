#pragma once

#include <algorithm>
#include <compart/handles/room.hpp>
#include <compart/runtime/lock_order.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Blocks of a helper's heap that its library has freed through an allocator hook. The next stream usually
// asks for the same sizes, and keeping them here spares a turn for each.
class spare_blocks {
 public:
  // Null if there is none of that size.
  library_address take(std::size_t size) {
    const os::locked lock{mutex_};
    return {std::exchange(place_of_size(size), {}).begin};
  }

  // Returns the block that has to be freed instead, which may be null or this one.
  library_address keep(library_address block, std::size_t size) {
    if (size == 0 || size > largest) return block;
    const os::locked lock{mutex_};
    address_range* place = &place_of_size(0);
    if (place == std::end(blocks_) - 1) place = &blocks_[evicted_++ % most];
    return {std::exchange(*place, {block.bits, size}).begin};
  }

 private:
  static constexpr std::size_t most = 16, largest = std::size_t{128} << 10;

  // The last one stays empty.
  address_range& place_of_size(std::size_t size) {
    return *std::ranges::find(blocks_, blocks_ + most, size, &address_range::size);
  }

  ordered_mutex mutex_{lock_rank::shared_region};
  address_range blocks_[most + 1];
  std::size_t evicted_ = 0;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
