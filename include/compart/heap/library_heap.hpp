#pragma once

#include <sched.h>

#include <compart/heap/library_region.hpp>
#include <compart/heap/size_classes.hpp>

// What wrapped libraries get for malloc. Its locks are never held while library code runs, or while memory
// that a library can write is read, so no violation leaves one held. Callers need the key open.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The blocks that were allocated for one owner. They all come from one shard, whose mutex guards the ring.
struct block_owner {
  ring blocks;
  std::uint8_t shard = 0;
  bool has_allocated = false;
};

class library_heap {
 public:
  static constexpr std::size_t shard_count = 16;
  static constexpr std::size_t natural_alignment = 16;

  struct allocation {
    word address = 0;
    bool is_zero = false;
  };

  static std::uint8_t nearest_shard() {
    return static_cast<std::uint8_t>(static_cast<unsigned>(sched_getcpu()) % shard_count);
  }

  // A large block ends at a guard page, as nearly as its alignment allows. The address is zero on failure.
  [[gnu::noinline]] allocation allocate(std::size_t size, std::size_t alignment, block_owner* owner) {
    const os::errno_keeper keeper;
    if (size > process().safe.size || alignment > process().safe.size) return {};
    const std::size_t room = room_for(size, alignment);
    const std::uint8_t index = owner != nullptr ? owner->shard : nearest_shard();
    const os::locked lock{shards_[index].mutex};
    library_block* block =
        room > largest_pooled ? map_alone(room, index) : take_pooled(size_class_of(room), index);
    if (block == nullptr) return {};
    block->address = is_large(*block)
                         ? round_down(block->slot.end() - std::max<std::size_t>(size, 1), alignment)
                         : block->slot.begin;
    if (owner != nullptr) {
      owner->blocks.add(*block);
      owner->has_allocated = true;
    }
    return {block->address, !std::exchange(block->used, true)};
  }

  // The record of the slot that holds an address, live or not.
  [[gnu::noinline]] library_block* slot_at(word address) {
    if (library_block* run = region_.run_at(address)) {
      const std::size_t index = (address - run->slot.begin) / run->slot.size;
      return index < blocks_in_run(run->slot.size) ? run + index : nullptr;
    }
    if (lone_count_.load(std::memory_order_relaxed) == 0) return nullptr;
    const os::locked lock{region_.mutex};
    lone_block* found = lone_;
    while (found != nullptr && !found->slot.contains(address)) found = found->later;
    return found;
  }

  // Null unless the address is one that allocate returned, and has not been freed.
  library_block* live_block(word address) {
    library_block* block = slot_at(address);
    return block != nullptr && block->address == address ? block : nullptr;
  }

  bool contains(word address) { return region_.contains(address) || slot_at(address) != nullptr; }

  // False unless the address is a live block's.
  [[gnu::noinline]] bool release(word address) {
    library_block* block = slot_at(address);
    if (block == nullptr) return false;
    const os::locked lock{shards_[block->shard].mutex};
    if (block->address != address) return false;
    put_back(*block);
    return true;
  }

  // Frees the owner's blocks, or leaves them with no owner.
  [[gnu::noinline]] void disown(block_owner& owner, bool frees) {
    const os::locked lock{mutex_of(owner)};
    while (!owner.blocks.empty()) {
      auto& block = static_cast<library_block&>(*owner.blocks.next);
      block.leave();
      if (frees) put_back(block);
    }
  }

  // Each block's shard is locked while it is visited, so it is not freed meanwhile.
  template <class Visit>
  void for_each_live_block(Visit visit) {
    const auto visit_live = [&](const library_block& block) {
      if (block.address != 0) visit(address_range{block.address, block.slot.end() - block.address});
    };
    for (std::uint8_t index = 0; index < shard_count; ++index) {
      const os::locked lock{shards_[index].mutex};
      for (const ring* each = shards_[index].runs.next; each != &shards_[index].runs; each = each->next) {
        const library_block* first = static_cast<const run_link*>(each)->first;
        for (const library_block& block : std::span{first, blocks_in_run(first->slot.size)})
          visit_live(block);
      }
      const os::locked lone_lock{region_.mutex};
      for (const lone_block* each = lone_; each != nullptr; each = each->later) {
        if (each->shard == index) visit_live(*each);
      }
    }
  }

  ordered_mutex& mutex_of(const block_owner& owner) { return shards_[owner.shard].mutex; }

  [[gnu::cold]] void for_each_mutex(void (ordered_mutex::*action)()) {
    for (shard& each : shards_) (each.mutex.*action)();
    (region_.mutex.*action)();
  }

 private:
  static constexpr std::size_t smallest = 64, longest_run = 64;
  // A slot keeps its size for good, so larger blocks, which could use up the region, are mapped one by one.
  static constexpr std::size_t largest_pooled = std::size_t{32} << 20;
  // A stream's buffers are usually wanted again at once, and faulting them in costs more than using them.
  static constexpr std::size_t most_idle = std::size_t{32} << 20;
  static_assert(longest_run * sizeof(library_block) <= private_memory::largest);

  struct alignas(arch::cache_line_size) shard {
    ordered_mutex mutex{lock_rank::library_shard};
    std::size_t idle_bytes = 0;
    ring runs;
    ring free[size_class_of(largest_pooled) + 1];
  };

  struct run_link : ring {
    const library_block* first = nullptr;
  };

  struct lone_block : library_block {
    lone_block* later = nullptr;
  };

  static bool is_large(const library_block& block) { return block.slot.size > largest_slab_block; }

  static std::size_t blocks_in_run(std::size_t size) {
    return size > largest_slab_block ? 1 : std::min(granule_size / size, longest_run);
  }

  static std::size_t room_for(std::size_t size, std::size_t alignment) {
    if (alignment > arch::page_size) return std::max(size + alignment, largest_slab_block + 1);
    const std::size_t room = std::max(size, smallest);
    return alignment > natural_alignment && room <= largest_slab_block
               ? std::bit_ceil(std::max(room, alignment))
               : room;
  }

  library_block* take_pooled(std::size_t size_class, std::uint8_t index) {
    ring& free = shards_[index].free[size_class];
    if (free.empty() && !add_run(size_class, index)) return nullptr;
    auto* block = static_cast<library_block*>(free.next);
    block->leave();
    if (block->used && is_large(*block)) shards_[index].idle_bytes -= block->slot.size;
    return block;
  }

  [[gnu::cold]] bool add_run(std::size_t size_class, std::uint8_t index) {
    const std::size_t size = size_of_class(size_class), count = blocks_in_run(size);
    auto* run = static_cast<library_block*>(process().memory->allocate(count * sizeof(library_block)));
    const address_range pages =
        region_.take(round_up(count * size, arch::page_size), size > largest_slab_block, run);
    if (pages.size == 0) {
      process().memory->release(run, count * sizeof(library_block));
      return false;
    }
    for (std::size_t position = count; position-- != 0;) {
      auto* block = new (run + position) library_block;
      block->slot = {pages.begin + position * size, size};
      block->size_class = static_cast<std::uint8_t>(size_class);
      block->shard = index;
      shards_[index].free[size_class].add(*block);
    }
    auto* link = make_private<run_link>();
    link->first = run;
    shards_[index].runs.add(*link);
    return true;
  }

  [[gnu::cold]] library_block* map_alone(std::size_t size, std::uint8_t index) {
    const address_range pages = os::try_map_guarded(size);
    if (pages.size == 0) return nullptr;
    auto* block = make_private<lone_block>();
    block->slot = pages;
    block->shard = index;
    const os::locked lock{region_.mutex};
    block->later = std::exchange(lone_, block);
    ++lone_count_;
    return block;
  }

  [[gnu::cold]] void unmap_alone(lone_block& block) {
    const os::errno_keeper keeper;
    const os::locked lock{region_.mutex};
    lone_block** link = &lone_;
    while (*link != &block) link = &(*link)->later;
    *link = block.later;
    --lone_count_;
    os::unmap_guarded(block.slot);
    destroy_private(&block);
  }

  void put_back(library_block& block) {
    block.leave();
    block.address = 0;
    if (block.slot.size > largest_pooled) return unmap_alone(static_cast<lone_block&>(block));
    shard& home = shards_[block.shard];
    home.free[block.size_class].add(block);
    if (is_large(block)) home.idle_bytes += block.slot.size;
    if (home.idle_bytes > most_idle) discard_idle(home);
  }

  // Used slots are at the front of each list.
  [[gnu::cold]] static void discard_idle(shard& home) {
    for (ring& free : std::span{home.free}.subspan(size_class_count)) {
      for (ring* each = free.next; each != &free && static_cast<library_block*>(each)->used;
           each = each->next) {
        auto& block = static_cast<library_block&>(*each);
        if (!os::advise(block.slot, MADV_DONTNEED)) std::memset(block.slot.data(), 0, block.slot.size);
        block.used = false;
      }
    }
    home.idle_bytes = 0;
  }

  shard shards_[shard_count];
  library_region region_;
  lone_block* lone_ = nullptr;
  std::atomic<std::size_t> lone_count_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
