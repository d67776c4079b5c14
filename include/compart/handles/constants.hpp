#pragma once

#include <cstdlib>
#include <cstring>

#include <compart/handles/registry.hpp>
#include <compart/os/hash.hpp>
#include <compart/runtime/loaded_code.hpp>
#include <compart/runtime/private_memory.hpp>

// The application may keep a library's string or table for good, so it gets a copy that outlives the code.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct constant_copy : registry_entry {
  address_range bytes;
};

// The same bytes always give the same copy. Zero once there are too many.
[[gnu::cold, gnu::noinline]] inline word lasting_copy(address_range bytes) {
  constexpr std::size_t most_bytes = std::size_t{4} << 20;
  if (bytes.size > most_bytes) return 0;
  const word hash = hash_of({reinterpret_cast<const char*>(bytes.begin), bytes.size});
  if (const auto* known = static_cast<constant_copy*>(process().handles->find(hash, entry_tag::constant))) {
    const bool same =
        known->bytes.size == bytes.size && std::memcmp(known->bytes.data(), bytes.data(), bytes.size) == 0;
    return same ? known->bytes.begin : 0;
  }
  if (process().loaded_code->constant_bytes.fetch_add(bytes.size + sizeof(constant_copy)) > most_bytes)
    return 0;
  void* copy = std::calloc(bytes.size + 1, 1);
  if (copy == nullptr) return 0;
  auto* added = make_private<constant_copy>();
  added->address = hash;
  added->tag = entry_tag::constant;
  added->bytes = {address_of(std::memcpy(copy, bytes.data(), bytes.size)), bytes.size};
  process().handles->insert(*added);
  return added->bytes.begin;
}

}  // namespace compart::detail
#pragma GCC visibility pop
