#pragma once

#include <fcntl.h>

#include <compart/heap/region.hpp>
#include <compart/heap/ring.hpp>
#include <compart/state/private_memory.hpp>

// The address space of the libraries' heap. It is SHARED, but apart from malloc's, and holds no metadata:
// each block has a record in private memory, which a directory of pages leads to.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct library_block : ring {
  address_range slot;
  word address = 0;  // of the live block within the slot; zero while it is free
  std::uint8_t size_class = 0, shard = 0;
  bool used = false;  // the slot's pages may be resident, and hold more than zeros
};

[[gnu::cold]] inline std::size_t mapping_limit() {
  char digits[24] = {};
  const long file = syscall(SYS_openat, AT_FDCWD, "/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
  const bool known = syscall(SYS_read, file, digits, sizeof digits - 1) > 0;
  syscall(SYS_close, file);
  return known ? std::strtoul(digits, nullptr, 10) : 65'530;
}

class library_region {
 public:
  [[gnu::cold]] void reserve(std::size_t size) {
    for (; pages_.size == 0 && size >= arch::huge_page_size; size /= 2) {
      pages_ = os::reserve(round_down(size, arch::page_size));
    }
    directory_ = os::reserve(directory_size(pages_.size) + arch::page_size);
    if (pages_.size == 0 || directory_.size == 0) {
      os::refuse_to_start("there is no address space for the libraries' heap. Raise RLIMIT_AS (ulimit -v).");
    }
    os::search_for_pointers(pages_);
    // Each guard page costs two mappings, and half of them are left for the rest of the program.
    guards_left_ = static_cast<std::ptrdiff_t>(mapping_limit() / 4);
  }

  [[nodiscard]] bool contains(word address) const { return pages_.contains(address); }

  // The first record of the run that holds an address, if there is one.
  [[nodiscard]] library_block* run_at(word address) const {
    const std::size_t offset = address - pages_.begin;
    return offset < used_.load(std::memory_order_acquire) ? entries()[offset / arch::page_size] : nullptr;
  }

  // Fresh pages that belong to a run of records, or an empty range.
  [[gnu::cold]] address_range take(std::size_t size, bool guarded, library_block* run) {
    const os::locked lock{mutex};
    const std::size_t start = used_, end = start + size + (guarded ? arch::page_size : 0);
    if (end + arch::page_size > pages_.size || !extend_directory(end)) return {};
    const bool has_guard = guarded && guards_left_-- > 0;
    if (guarded && guards_left_ == -1) {
      os::say(
          "libraries hold so many large blocks that further ones get no guard page. Raise vm.max_map_count.");
    }
    if (!os::protect({pages_.begin + start, has_guard ? size : end - start}, os::read_write)) return {};
    std::fill_n(entries() + start / arch::page_size, size / arch::page_size, run);
    used_.store(end, std::memory_order_release);
    return {pages_.begin + start, size};
  }

  ordered_mutex mutex{lock_rank::library_region};

 private:
  static std::size_t directory_size(std::size_t size) {
    return round_up(size / arch::page_size * sizeof(void*), arch::page_size);
  }

  [[nodiscard]] library_block** entries() const {
    return reinterpret_cast<library_block**>(directory_.begin);
  }

  bool extend_directory(std::size_t end) {
    const std::size_t present = directory_size(used_), needed = directory_size(end);
    return needed == present || make_private_pages({directory_.begin + present, needed - present});
  }

  address_range pages_, directory_;
  std::atomic<std::size_t> used_;
  std::ptrdiff_t guards_left_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
