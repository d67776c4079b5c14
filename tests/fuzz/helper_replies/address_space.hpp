#pragma once

#include <cstring>

#include "script.hpp"
#include "wire/wire.hpp"

namespace hostile {

namespace wire = compart::detail::wire;

// What a helper can reach: memory of its own, and the pages of the arena that it has been told to open.
class address_space {
 public:
  static constexpr word own = wire::first_own_address, own_size = 64 << 10;

  explicit address_space(std::byte* arena) : arena_{arena} {}

  void open_pages(word start, std::size_t size) { opened_[start] = size; }

  // Up to the first byte that would fault.
  std::span<std::byte> at(word address) {
    if (address - own < own_size) return std::span{own_}.subspan(address - own);
    const auto after = opened_.upper_bound(address);
    if (after == opened_.begin()) return {};
    const auto [start, size] = *std::prev(after);
    if (address - start >= size) return {};
    return {arena_ + (address - wire::arena_in_helper), size - (address - start)};
  }

  // These return how many bytes could be reached.
  std::size_t write(word to, const void* from, std::size_t size) {
    const std::span<std::byte> place = at(to);
    size = std::min(size, place.size());
    if (size != 0) std::memmove(place.data(), from, size);
    return size;
  }
  std::size_t read(void* to, word from, std::size_t size) {
    const std::span<std::byte> place = at(from);
    size = std::min(size, place.size());
    if (size != 0) std::memmove(to, place.data(), size);
    return size;
  }

  // From the upper half, which the seeds leave alone. The blocks overlap if they are large.
  word allocate() { return own + own_size / 2 + blocks_++ * 256 % (own_size / 2); }

 private:
  std::byte* arena_;
  std::vector<std::byte> own_ = std::vector<std::byte>(own_size);
  std::map<word, std::size_t> opened_;
  std::size_t blocks_ = 0;
};

}  // namespace hostile
