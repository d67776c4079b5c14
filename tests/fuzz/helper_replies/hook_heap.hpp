#pragma once

#include <set>

#include "../fuzzer.hpp"

// The application's allocator hooks.

namespace application::hook_heap {

inline std::set<void*> live_blocks;

inline void* resize(void* block, std::size_t size) {
  require(block == nullptr || live_blocks.erase(block) == 1, "a hook is given only its own live blocks");
  void* resized = std::realloc(block, size);
  if (resized != nullptr) live_blocks.insert(resized);
  return resized;
}

inline void* allocate(std::size_t size) { return resize(nullptr, size); }

inline void release(void* block) {
  if (block != nullptr) resize(block, 0);
}

// A library may end a handle without freeing its blocks, and that leak is not compart's.
inline void release_all() {
  while (!live_blocks.empty()) release(*live_blocks.begin());
}

}  // namespace application::hook_heap
