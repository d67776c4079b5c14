#pragma once

#include <unistd.h>

#include <compart/os/limits.hpp>
#include <compart/os/memory.hpp>

// Room for something to grow in. Reserved addresses count against RLIMIT_AS and RLIMIT_MEMLOCK, which a
// program may lower at any time, so a window is only a range far from where the kernel puts things, and its
// parts are mapped as they are needed. Each lies in a slot of its own, which one page at the slot's start
// marks as taken.

#pragma GCC visibility push(hidden)
namespace compart::detail {

namespace os {

struct window : address_range {
  bool is_reserved = false;  // all of it is mapped already

  static constexpr std::size_t slot_size = std::size_t{1} << 40, largest = slot_size / 4 * 3;

  // Empty if there is no slot for it, as under ThreadSanitizer.
  [[gnu::cold]] static window claim(std::size_t size) {
    constexpr word first_slot = 0x40 * slot_size, last_slot = 0x7E * slot_size;
    const errno_keeper keeper;
    // The kernel's own mappings spread from where the C library lies, and malloc's from the program's break.
    const word mappings = address_of(&errno), heap = address_of(sbrk(0));
    const auto is_near = [](word slot, word address, std::size_t slots) {
      return address - (slot - slots * slot_size) < (2 * slots + 1) * slot_size;
    };
    for (word slot = first_slot; slot <= last_slot && size <= largest; slot += slot_size) {
      if (is_near(slot, mappings, 8) || is_near(slot, heap, 1) || reserve(arch::page_size, slot).size == 0)
        continue;
      // As random as the process's other addresses.
      const word random = (mappings ^ heap ^ slot ^ address_of(&size)) * 0x9E3779B97F4A7C15 >> 26;
      return {{slot + round_down(random, arch::huge_page_size) / 2 + arch::huge_page_size, size}};
    }
    return {};
  }

  // Failing that, as much as can be reserved. Empty if even `least` cannot.
  [[gnu::cold]] static window claim_or_reserve(std::size_t size, std::size_t least) {
    if (const window claimed = claim(size); claimed.size != 0) return claimed;
    for (size = std::min<std::size_t>(size, limit_on(RLIMIT_AS).rlim_cur / 4); size >= least; size /= 2) {
      if (const address_range whole = reserve(round_down(size, arch::page_size)); whole.size != 0)
        return {whole, true};
    }
    return {};
  }

  // Maps a part that nothing can touch yet.
  [[nodiscard]] bool hold(address_range pages) const {
    return is_reserved || pages.size == 0 || reserve(pages.size, pages.begin).size != 0;
  }

  // For one that was claimed, once its parts are unmapped.
  void release() const { munmap(bytes_at(round_down(begin, slot_size)), arch::page_size); }
};

}  // namespace os

}  // namespace compart::detail
#pragma GCC visibility pop
