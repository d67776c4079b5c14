#pragma once

#include <compart/describe/values.hpp>
#include <optional>

// For compart check: blocks that end at a guard page, and that the program's free and realloc accept. None of
// this takes a lock, since free may be called under any.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

struct freeable_block {
  address_range bytes;
  const field* what = nullptr;
  const char* function = nullptr;
};

// Once. A program with a malloc of its own gets no such blocks, since not all its calls could be redirected.
void start_freeable_blocks(void (*before_free)(word start));

// Zeroed. Null if it is too large, or there are too many.
std::byte* allocate_freeable(std::size_t size, const field& what, const char* function);

// The live block that the address is in, or whose guard it is in.
std::optional<freeable_block> freeable_block_near(word address);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
