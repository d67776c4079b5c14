#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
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

inline constexpr int private_pages = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// What to do about a mapping that has just failed.
[[gnu::cold]] inline const char* advice_on_mapping() {
  return errno == EAGAIN ? "Raise RLIMIT_MEMLOCK (ulimit -l)"
                         : "Raise RLIMIT_AS (ulimit -v), RLIMIT_DATA or vm.max_map_count";
}

// At exactly `place`, unless that is zero, and never over another mapping. An empty range on failure.
[[gnu::cold, gnu::noinline]] inline address_range map_pages(word place, std::size_t size, int protection,
                                                            int flags, int file = -1,
                                                            std::size_t offset = 0) {
  // A sanitizer's mmap would go elsewhere rather than refuse a place.
  void* start = place == 0 ? mmap(nullptr, size, protection, flags, file, static_cast<off_t>(offset))
                           : reinterpret_cast<void*>(syscall(SYS_mmap, place, size, protection,
                                                             flags | MAP_FIXED_NOREPLACE, file, offset));
  if (start == MAP_FAILED) return {};
  if (place == 0 || address_of(start) == place) return {address_of(start), size};
  munmap(start, size);
  errno = EEXIST;
  return {};
}

// After mlockall, every new page counts against a limit that the program chose for itself alone. Pages that
// do not fit are left unlocked. An empty range on failure.
[[gnu::cold]] inline address_range grow_mapping(address_range pages, std::size_t size, int flags = 0) {
  void* start = mremap(pages.data(), pages.size, size, flags);
  if (start == MAP_FAILED && errno == EAGAIN && syscall(SYS_munlock, pages.begin, pages.size) == 0) {
    static constinit std::atomic<bool> is_said;
    if (!is_said.exchange(true)) {
      say("RLIMIT_MEMLOCK has no room for the libraries' stacks, heap and copies, so mlockall does not keep "
          "them from swap. Raise the limit (ulimit -l).");
    }
    start = mremap(pages.data(), pages.size, size, flags);
  }
  return start != MAP_FAILED ? address_range{address_of(start), size} : address_range{};
}

// As map_pages, but unlocked if it has to be.
[[gnu::cold, gnu::noinline]] inline address_range map_even_unlocked(word place, std::size_t size,
                                                                    int protection, int flags, int file = -1,
                                                                    std::size_t offset = 0) {
  address_range pages = map_pages(place, size, protection, flags, file, offset);
  if (pages.size != 0 || errno != EAGAIN) return pages;
  const address_range first = map_pages(place, arch::page_size, protection, flags, file, offset);
  if (first.size != 0) pages = grow_mapping(first, size, place == 0 ? MREMAP_MAYMOVE : 0);
  const errno_keeper keeper;
  if (first.size != 0 && pages.size == 0) munmap(first.data(), first.size);
  return pages;
}

// Address space that nothing can touch yet, or an empty range.
inline address_range reserve(std::size_t size, word place = 0) {
  return map_even_unlocked(place, size, PROT_NONE, private_pages);
}

[[gnu::cold]] inline bool is_mapped(word address) {
  const errno_keeper keeper;
  unsigned char resident = 0;
  return syscall(SYS_mincore, round_down(address, arch::page_size), 1, &resident) == 0;
}

inline bool protect(address_range pages, int protection) {
  const long result = arch::system_call(SYS_mprotect, pages.begin, pages.size, static_cast<word>(protection));
  if (result != 0) errno = static_cast<int>(-result);
  return result == 0;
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
  size = round_up(std::min(size, SIZE_MAX / 2), arch::page_size);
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
    die("mmap of {} bytes failed ({}). {}.", size, error_name(errno), advice_on_mapping());
  return pages;
}

// For pages that are all about to be written, which saves a fault for each.
[[gnu::cold]] inline address_range map_filled(std::size_t size) {
  constexpr int populate_write = 23;  // a MADV_ name that older headers lack
  const address_range pages = map_guarded(size);
  advise(pages, populate_write);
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
