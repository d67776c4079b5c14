#pragma once

#include <compart/handles/room.hpp>
#include <compart/runtime/lock_order.hpp>
#include <optional>

#include "call_memory.hpp"
#include "checked_places.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// What one helper's library has in place of the blocks of allocator hooks. In its heap, a stand-in that is
// too short would damage its neighbour, so under compart check it is a copy with a guard page.
class checked_stand_ins {
 public:
  struct stand_in {
    room copy;  // longer than `size`, for malloc's alignment
    std::size_t size;
    const field* what;

    [[nodiscard]] bool is_overrun() const;
  };

  // Most of the arena has to be left for arguments.
  [[nodiscard]] bool has_room_for(std::size_t size, std::size_t arena_capacity) const;
  static std::size_t padded(std::size_t size) { return round_up(size, alignof(std::max_align_t)); }

  void add(const stand_in& made);
  // Empty for a block of the helper's heap.
  std::optional<stand_in> remove(library_address block);

 private:
  mutable ordered_mutex mutex_{lock_rank::translation};
  call_map<word, stand_in> live_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
