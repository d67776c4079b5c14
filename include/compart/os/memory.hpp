#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include <compart/arch/cpu.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

using arch::word;

constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return round_down(value + unit - 1, unit);
}

inline std::size_t saturated_product(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

inline word address_of(const void* pointer) { return reinterpret_cast<word>(pointer); }
inline std::byte* bytes_at(word address) { return reinterpret_cast<std::byte*>(address); }

struct address_range {
  word begin = 0;
  std::size_t size = 0;

  [[nodiscard]] word end() const { return begin + size; }
  [[nodiscard]] std::byte* data() const { return bytes_at(begin); }
  [[nodiscard]] bool contains(word address) const { return address - begin < size; }
  [[nodiscard]] bool contains(const void* pointer) const { return contains(address_of(pointer)); }
  [[nodiscard]] bool overlaps(address_range other) const {
    return contains(other.begin) || other.contains(begin);
  }
};

namespace os {

inline constexpr int read_write = PROT_READ | PROT_WRITE;

// Address space that nothing can touch yet, or an empty range.
inline address_range reserve(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? address_range{} : address_range{address_of(start), size};
}

inline bool protect(address_range pages, int protection) {
  return mprotect(pages.data(), pages.size, protection) == 0;
}

inline void must_protect(address_range pages, int protection) {
  if (!protect(pages, protection)) {
    die("mprotect of {} bytes failed ({}). Raise vm.max_map_count or the memory limit.", pages.size,
        error_name(errno));
  }
}

inline bool advise(address_range pages, int advice) {
  const errno_keeper keeper;
  return madvise(pages.data(), pages.size, advice) == 0;
}

// Zeroed pages with `guard` bytes on each side that fault when touched, or an empty range.
inline address_range try_map_guarded(std::size_t size, std::size_t guard = arch::page_size) {
  size = round_up(size, arch::page_size);
  const address_range whole = reserve(size + 2 * guard);
  if (whole.size == 0) return {};
  if (const address_range usable{whole.begin + guard, size}; protect(usable, read_write)) return usable;
  const errno_keeper keeper;
  munmap(whole.data(), whole.size);
  return {};
}

inline address_range map_guarded(std::size_t size, std::size_t guard = arch::page_size) {
  const address_range pages = try_map_guarded(size, guard);
  if (pages.begin == 0)
    die("mmap of {} bytes failed ({}). Raise vm.max_map_count or the memory limit.", size, error_name(errno));
  return pages;
}

inline void unmap_guarded(address_range usable, std::size_t guard = arch::page_size) {
  munmap(usable.data() - guard, usable.size + 2 * guard);
}

// A write after fork splits a huge page. This gives the process its own copy of each that is in use, whole.
[[gnu::cold]] inline void rejoin_huge_pages(address_range range) {
  constexpr int populate_write = 23, collapse = 25, most_tries = 10;  // MADV_ names that older headers lack
  const errno_keeper keeper;
  for (word page = range.begin; page < range.end(); page += arch::huge_page_size) {
    unsigned char resident = 0;
    if (mincore(bytes_at(page), arch::page_size, &resident) != 0 || (resident & 1) == 0) continue;
    madvise(bytes_at(page), arch::page_size, populate_write);
    int tries = 0;
    while (madvise(bytes_at(page), arch::huge_page_size, collapse) != 0 && errno == EAGAIN &&
           ++tries < most_tries) {
    }
  }
}

// Makes read-only pages writable while it lives.
class unsealed {
 public:
  unsealed(const void* object, std::size_t size)
      : pages_{round_down(address_of(object), arch::page_size), 0} {
    pages_.size = round_up(address_of(object) + size, arch::page_size) - pages_.begin;
    must_protect(pages_, read_write);
  }
  unsealed(const unsealed&) = delete;
  unsealed& operator=(const unsealed&) = delete;
  ~unsealed() { must_protect(pages_, PROT_READ); }

 private:
  address_range pages_;
};

}  // namespace os
}  // namespace compart::detail
#pragma GCC visibility pop
