#pragma once

#include <compart/os/sync.hpp>
#include <compart/state/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct registry_entry {
  word address = 0;
  registry_entry* next_in_bucket = nullptr;
  bool is_handle = false;  // or a block from an allocator hook, which may have the same address
};

// What the gate remembers, by address. Looking for what is not there takes no lock, unless its bucket is in
// use.
struct handle_registry {
  static constexpr unsigned bucket_bits = 16;
  static constexpr std::size_t lock_count = 32;

  struct alignas(arch::cache_line_size) stripe {
    os::mutex mutex;
  };

  // The latest, if several have the address.
  registry_entry* find(word address, bool is_handle) {
    const std::size_t index = bucket_of(address);
    if (__atomic_load_n(&buckets[index], __ATOMIC_RELAXED) == nullptr) return nullptr;
    return search(index, address, is_handle);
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

  [[gnu::noinline]] registry_entry* search(std::size_t index, word address, bool is_handle) {
    const os::locked lock{stripes[index % lock_count].mutex};
    registry_entry* found = buckets[index];
    while (found != nullptr && (found->address != address || found->is_handle != is_handle))
      found = found->next_in_bucket;
    return found;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
