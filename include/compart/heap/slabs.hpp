#pragma once

#include <compart/heap/region.hpp>
#include <compart/heap/runs.hpp>
#include <compart/heap/size_classes.hpp>

// Slabs, which all threads share. Everything here but states_of needs the heap's mutex.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct small_block {
  void* data;
  block_state* state;
};

inline block_state* states_of(granule slab) { return reinterpret_cast<block_state*>(start_of(slab)); }

inline granule open_slab(std::size_t size_class) {
  const granule slab = take_run(1, span::use::slab);
  if (slab == 0) return 0;
  const std::uint16_t count = slab_layouts[size_class].block_count;
  for (std::size_t index = 0; index < count; ++index) {
    states_of(slab)[index] = static_cast<block_state>(free_in_slab + index + 1);
  }
  span& entry = span_of(slab);
  entry.size_class = static_cast<std::uint8_t>(size_class);
  entry.first_free = 0;
  entry.free_blocks = count;
  link_span(root().open_slabs[size_class], slab);
  return slab;
}

// Null if the heap is exhausted.
[[gnu::noinline]] inline small_block take_from_slab(std::size_t size_class) {
  granule& open = root().open_slabs[size_class];
  const granule slab = open != 0 ? open : open_slab(size_class);
  if (slab == 0) return {};
  span& entry = span_of(slab);
  const std::size_t index = entry.first_free;
  block_state& state = states_of(slab)[index];
  entry.first_free = static_cast<std::uint16_t>(state - free_in_slab);
  state = free_in_cache;
  if (--entry.free_blocks == 0) unlink_span(open, slab);
  return {bytes_at(start_of(slab) + slab_layouts[size_class].offset_of(index)), &state};
}

[[gnu::noinline]] inline void return_to_slab(small_block block) {
  const granule slab = granule_at(address_of(block.data));
  span& entry = span_of(slab);
  const slab_layout& layout = slab_layouts[entry.size_class];
  granule& open = root().open_slabs[entry.size_class];
  *block.state = static_cast<block_state>(free_in_slab + entry.first_free);
  entry.first_free = static_cast<std::uint16_t>(block.state - states_of(slab));
  if (++entry.free_blocks == 1) link_span(open, slab);
  if (entry.free_blocks == layout.block_count) {
    unlink_span(open, slab);
    release_run(slab, 1, layout.first_block);
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
