#pragma once

#include <compart/runtime/lock_order.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Entries of different kinds may have the same address. A route's tag is its library's index.
enum class entry_tag : std::uint8_t { hook_block, handle, constant, alias };

struct registry_entry {
  word address = 0;
  registry_entry* next_in_bucket = nullptr;
  entry_tag tag = entry_tag::hook_block;
};

// What the gate remembers, by address. Looking for what is not there takes no lock, unless its bucket is in
// use.
struct handle_registry {
  static constexpr unsigned bucket_bits = 16;
  static constexpr std::size_t lock_count = 32;

  struct alignas(arch::cache_line_size) stripe {
    ordered_mutex mutex{lock_rank::handles};
  };

  // The latest, if several have the address.
  registry_entry* find(word address, entry_tag tag) {
    const std::size_t index = bucket_of(address);
    if (__atomic_load_n(&buckets[index], __ATOMIC_RELAXED) == nullptr) return nullptr;
    return search(index, address, tag);
  }

  [[gnu::noinline]] void insert(registry_entry& added) {
    const std::size_t index = bucket_of(added.address);
    const os::locked lock{stripes[index % lock_count].mutex};
    added.next_in_bucket = buckets[index];
    __atomic_store_n(&buckets[index], &added, __ATOMIC_RELAXED);
  }

  [[gnu::noinline]] void remove(const registry_entry& removed) {
    const std::size_t index = bucket_of(removed.address);
    const os::locked lock{stripes[index % lock_count].mutex};
    registry_entry** link = &buckets[index];
    while (*link != &removed) link = &(*link)->next_in_bucket;
    __atomic_store_n(link, removed.next_in_bucket, __ATOMIC_RELAXED);
  }

  stripe stripes[lock_count];
  registry_entry* buckets[std::size_t{1} << bucket_bits];

 private:
  static std::size_t bucket_of(word address) { return (address * 0x9E3779B97F4A7C15) >> (64 - bucket_bits); }

  [[gnu::noinline]] registry_entry* search(std::size_t index, word address, entry_tag tag) {
    const os::locked lock{stripes[index % lock_count].mutex};
    registry_entry* found = buckets[index];
    while (found != nullptr && (found->address != address || found->tag != tag))
      found = found->next_in_bucket;
    return found;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
