#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include <compart/heap/region.hpp>
#include <compart/heap/runs.hpp>
#include <compart/heap/slabs.hpp>
#include <compart/lock/safe_lock.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Blocks that one thread takes and frees with no lock. The cache lies in SAFE itself.
struct thread_cache {
  struct bin {
    std::size_t count;
    small_block blocks[most_cached_blocks];
  };
  bin bins[size_class_count];
  small_block self;
};
static_assert(sizeof(thread_cache) <= largest_slab_block);

// Before the start, there is no slot to look in.
inline thread_cache* cache_of_this_thread() {
  return process().safe.size != 0 ? static_cast<thread_cache*>(this_thread().cache) : nullptr;
}

class heap_locked {
 public:
  heap_locked() = default;

 private:
  safe_hold open_;
  os::locked<ordered_mutex> lock_{process().heap->mutex};
};

// The common case of an allocation. Null means that allocate has more to do.
inline void* take_cached(std::size_t size) {
  thread_cache* cache = cache_of_this_thread();
  if (size > largest_slab_block || cache == nullptr) return nullptr;
  thread_cache::bin& bin = cache->bins[size_class_of(size)];
  if (bin.count == 0) return nullptr;
  const small_block block = bin.blocks[--bin.count];
  *block.state = static_cast<block_state>(size);
  return block.data;
}

inline void* allocate_large(std::size_t size) {
  if (size > process().safe.size) return nullptr;
  const auto length = static_cast<std::uint32_t>(round_up(size, granule_size) / granule_size);
  const granule first = take_run(length, span::use::large_block);
  if (first == 0) return nullptr;
  span_of(first).slack = static_cast<std::uint32_t>(length * granule_size - size);
  return bytes_at(start_of(first));
}

inline thread_cache* make_cache() {
  const small_block self = take_from_slab(size_class_of(sizeof(thread_cache)));
  auto* cache = static_cast<thread_cache*>(self.data);
  if (cache != nullptr) cache->self = self;
  return this_thread().cache = cache;
}

// Zeroed memory, or null if the heap is exhausted.
[[gnu::noinline]] inline void* allocate(std::size_t size) {
  const heap_locked lock;
  if (process().heap->committed.size == 0 && !create_heap()) return nullptr;
  if (size > largest_slab_block) return allocate_large(size);
  thread_cache* cache = cache_of_this_thread();
  if (cache == nullptr) cache = make_cache();
  if (cache == nullptr) return nullptr;
  const std::size_t size_class = size_class_of(size);
  for (thread_cache::bin& bin = cache->bins[size_class];
       bin.count < slab_layouts[size_class].cache_capacity / 2;) {
    const small_block block = take_from_slab(size_class);
    if (block.data == nullptr) break;
    bin.blocks[bin.count++] = block;
  }
  return take_cached(size);
}

// The size to ask for so that the block is aligned, or one that cannot be had.
constexpr std::size_t aligned_request(std::size_t size, std::size_t alignment) {
  if (alignment > granule_size) return SIZE_MAX;
  if (alignment <= smallest_block || size > largest_slab_block) return size;
  return std::bit_ceil(std::max(size, alignment));
}

[[noreturn, gnu::cold]] inline void refuse_free(const void* pointer, bool twice) {
  if (twice) os::die("double free of the SAFE block at {}.", pointer);
  os::die("safe_free of {}, which safe_alloc did not return.", pointer);
}

[[gnu::noinline]] inline void free_large(void* pointer) {
  const heap_locked lock;
  const granule first = granule_at(address_of(pointer));
  const span& entry = span_of(first);
  if (entry.kind != span::use::large_block || address_of(pointer) != start_of(first)) {
    refuse_free(pointer, entry.kind == span::use::free_run);
  }
  // Most of a granule may be slack, which zeroing would make resident.
  release_run(first, entry.length, round_up(entry.length * granule_size - entry.slack, arch::page_size));
}

inline void shrink_bin(thread_cache::bin& bin, std::size_t count) {
  while (bin.count > count) return_to_slab(bin.blocks[--bin.count]);
}

[[gnu::noinline]] inline void free_past_cache(small_block block, thread_cache::bin* full) {
  const heap_locked lock;
  return_to_slab(block);
  if (full != nullptr) shrink_bin(*full, full->count / 2);
}

inline void zero_block(void* block, std::size_t size) {
  // For the smallest blocks the call to memset would cost more than the stores.
  if (size > 2 * smallest_block) {
    std::memset(block, 0, size);
  } else {
    std::memset(block, 0, smallest_block);
    std::memset(static_cast<std::byte*>(block) + size - smallest_block, 0, smallest_block);
  }
}

inline void deallocate(void* pointer) {
  if (!process().safe.contains(pointer)) refuse_free(pointer, false);
  const granule slab = granule_at(address_of(pointer));
  if (span_of(slab).kind != span::use::slab) return free_large(pointer);

  const std::size_t size_class = span_of(slab).size_class;
  const slab_layout layout = slab_layouts[size_class];
  const std::size_t offset = address_of(pointer) % granule_size;
  const std::size_t index = layout.index_at(offset);
  if (layout.offset_of(index) != offset) refuse_free(pointer, false);
  const small_block block{pointer, states_of(slab) + index};
  if (*block.state >= free_in_slab) refuse_free(pointer, true);
  *block.state = free_in_cache;
  zero_block(pointer, layout.block_size);

  thread_cache* cache = cache_of_this_thread();
  thread_cache::bin* bin = cache != nullptr ? &cache->bins[size_class] : nullptr;
  if (bin == nullptr || bin->count == layout.cache_capacity) return free_past_cache(block, bin);
  bin->blocks[bin->count++] = block;
}

[[gnu::cold]] inline void release_cache() {
  thread_cache* cache = cache_of_this_thread();
  if (cache == nullptr) return;
  const heap_locked lock;
  this_thread().cache = nullptr;
  for (thread_cache::bin& bin : cache->bins) shrink_bin(bin, 0);
  const small_block self = cache->self;
  std::memset(self.data, 0, sizeof(thread_cache));
  return_to_slab(self);
}

// The live block that holds an address, with the size that was asked for; or an empty range at zero. The
// padding after a block counts as its own. It takes no lock, so only a live block's answer is stable.
[[gnu::noinline]] inline address_range block_containing(word address) {
  if (!in_safe_heap(address)) return {};
  granule first = granule_at(address);
  if (span_of(first).kind == span::use::interior) first = span_of(first).previous;
  const span& entry = span_of(first);
  const std::size_t offset = address - start_of(first);
  if (entry.kind == span::use::large_block && offset < entry.length * granule_size) {
    return {start_of(first), entry.length * granule_size - entry.slack};
  }
  const slab_layout& layout = slab_layouts[entry.size_class];
  if (entry.kind != span::use::slab || offset < layout.first_block || offset >= granule_size) return {};
  const std::size_t index = layout.index_at(offset);
  const block_state state = states_of(first)[index];
  return state < free_in_slab ? address_range{start_of(first) + layout.offset_of(index), state}
                              : address_range{};
}

// How much of a buffer lies in its own block. A copy stops there, so a wrong length meets a guard page and
// not the next secret.
inline std::size_t within_block(word address, std::size_t size) {
  if (!in_safe(address)) return size;
  const address_range block = block_containing(address);
  return block.contains(address) ? std::min(size, block.end() - address) : 0;
}

}  // namespace compart::detail
#pragma GCC visibility pop
