#pragma once

#include <compart/marshal/ledger.hpp>

// Blocks that a library gets from the application's allocator hooks. It could not use one in SAFE, so it gets
// a SHARED stand-in until it frees that.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// `previous` is the block that a realloc hook was given, if it had a record.
[[gnu::noinline]] inline word lend_allocation(const ledger& ledger, word block, std::size_t size,
                                              word user_data, const hook_block* previous) {
  const bool hidden = in_safe(block);
  if (block == 0 || (!hidden && ledger.resources == nullptr)) return block;
  auto* added = make_private<hook_block>();
  added->original = added->address = block;
  added->user_data = user_data;
  if (hidden) {
    added->stand_in_size = std::max<std::size_t>(size, 1);
    added->address = make_shadow(added->stand_in_size);
  }
  // A stand-in's contents are the library's own. The block in SAFE is never read for it.
  if (previous != nullptr)
    std::memcpy(bytes_at(added->address), bytes_at(previous->address),
                std::min(size, previous->stand_in_size));
  process().handles->insert(*added);
  if (ledger.resources != nullptr) {
    added->ring_mutex = &ledger.resources->mutex();
    const os::locked lock{*added->ring_mutex};
    ledger.resources->hook_blocks.add(*added);
  }
  return added->address;
}

inline bool frees_blocks(const signature& type) {
  const auto takes_block = [](const field& item) { return item.means.is == kind::deallocation; };
  return type.result.means.is != kind::allocation &&
         std::any_of(type.parameters.begin(), type.parameters.end(), takes_block);
}

}  // namespace compart::detail
#pragma GCC visibility pop
