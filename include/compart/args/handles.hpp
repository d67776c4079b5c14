#pragma once

#include <atomic>

#include <compart/args/loan.hpp>
#include <compart/os/sync.hpp>
#include <compart/state/private_memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What was lent through one parameter that the library keeps. A copy of the handle shares it.
struct kept_argument {
  const field* argument;
  loan* loans;
  std::atomic<unsigned> owners;
};

inline void release(kept_argument*& kept) {
  if (kept != nullptr && --kept->owners == 0) {
    destroy_loans(kept->loans);
    destroy_private(kept);
  }
  kept = nullptr;
}

// What the gate remembers of a handle between calls. Most handles need nothing, and have no record.
struct handle_record {
  word address;
  handle_record* next;
  const record* type;  // null for a SHARED block that stands in for one that an allocator hook put in SAFE
  word stand_in_for;
  address_range shadow;
  loan* pending_input;
  bool pins_buffers;
  kept_argument* kept[8];

  // Everything but the address and the shadow.
  void forget() {
    destroy_loans(pending_input);
    pending_input = nullptr;
    pins_buffers = false;
    for (kept_argument*& each : kept) release(each);
  }
};

// The records, by address. A call on a handle that has none takes no lock, unless its bucket is in use.
struct handle_registry {
  static constexpr unsigned bucket_bits = 16;
  static constexpr std::size_t lock_count = 32;

  struct alignas(arch::cache_line_size) stripe {
    os::mutex mutex;
  };

  handle_record* find(word address, bool is_handle = true) {
    const std::size_t index = bucket_of(address);
    if (__atomic_load_n(&buckets[index], __ATOMIC_RELAXED) == nullptr) return nullptr;
    return search(index, address, is_handle);
  }

  [[gnu::noinline]] void insert(handle_record& added) {
    const std::size_t index = bucket_of(added.address);
    const os::locked lock{stripes[index % lock_count].mutex};
    added.next = buckets[index];
    __atomic_store_n(&buckets[index], &added, __ATOMIC_RELAXED);
  }

  [[gnu::noinline]] void remove(const handle_record& removed) {
    const std::size_t index = bucket_of(removed.address);
    const os::locked lock{stripes[index % lock_count].mutex};
    handle_record** link = &buckets[index];
    while (*link != &removed) link = &(*link)->next;
    __atomic_store_n(link, removed.next, __ATOMIC_RELAXED);
  }

  stripe stripes[lock_count];
  handle_record* buckets[std::size_t{1} << bucket_bits];

 private:
  static std::size_t bucket_of(word address) { return (address * 0x9E3779B97F4A7C15) >> (64 - bucket_bits); }

  [[gnu::noinline]] handle_record* search(std::size_t index, word address, bool is_handle) {
    const os::locked lock{stripes[index % lock_count].mutex};
    handle_record* found = buckets[index];
    while (found != nullptr && (found->address != address || (found->type != nullptr) != is_handle)) {
      found = found->next;
    }
    return found;
  }
};

inline handle_record& add_handle_record(word address, const record* type) {
  auto* added = make_private<handle_record>();
  added->address = address;
  added->type = type;
  process().handles->insert(*added);
  return *added;
}

// The record must be out of the registry.
[[gnu::noinline]] inline void destroy_handle_record(handle_record& ended) {
  ended.forget();
  if (ended.shadow.size != 0) free_shadow(ended.shadow.begin, ended.shadow.size);
  destroy_private(&ended);
}

}  // namespace compart::detail
#pragma GCC visibility pop
