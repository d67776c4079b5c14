#pragma once

#include <utility>

#include <compart/os/memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// An address as a library sees it. Only its library_memory can read what is there.
struct library_address {
  word bits = 0;

  explicit operator bool() const { return bits != 0; }
  bool operator==(const library_address&) const = default;
  library_address operator+(std::size_t offset) const { return {bits + offset}; }
  library_address operator-(std::size_t offset) const { return {bits - offset}; }
  word operator-(library_address earlier) const { return bits - earlier.bits; }
};

struct room;

class room_owner {
 public:
  virtual void take_back(const room& lent) const = 0;

 protected:
  ~room_owner() = default;
};

// Memory that both sides can reach, for a copy.
struct room {
  std::byte* bytes = nullptr;  // where we find it
  library_address address;
  std::size_t size = 0;
  std::size_t secret_bytes = 0;       // from its start, to be wiped
  const room_owner* owner = nullptr;  // null if it must never be used again
  address_range piece;                // the owner's note of where it came from

  void give_back() {
    if (owner != nullptr) owner->take_back(*this);
    owner = nullptr;
    bytes = nullptr;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
