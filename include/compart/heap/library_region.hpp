#pragma once

#include <fcntl.h>

#include <compart/heap/region.hpp>
#include <compart/heap/ring.hpp>
#include <compart/runtime/private_memory.hpp>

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
  [[nodiscard]] bool contains(word address) const {
    const std::size_t used = used_.load(std::memory_order_acquire);
    return used != 0 && address - pages_.begin < used;
  }

  // The first record of the run that holds an address, if there is one.
  [[nodiscard]] library_block* run_at(word address) const {
    return contains(address) ? entries()[(address - pages_.begin) / arch::page_size] : nullptr;
  }

  // Fresh pages that belong to a run of records, or an empty range.
  [[gnu::cold]] address_range take(std::size_t size, bool guarded, library_block* run) {
    const os::locked lock{mutex};
    if (window_.size == 0 && !place()) return {};
    const std::size_t start = used_, end = start + size + (guarded ? arch::page_size : 0);
    if (end + arch::page_size > pages_.size || !extend(end + arch::page_size)) return {};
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

  [[nodiscard]] library_block** entries() const { return reinterpret_cast<library_block**>(window_.begin); }

  // The directory comes first, and a gap keeps the blocks away from it.
  bool place() {
    window_ = os::window::claim_or_reserve(os::memory_of_machine(), 8 * step);
    if (window_.size == 0) return false;
    const std::size_t before = directory_size(window_.size) + step;
    pages_ = {window_.begin + before, round_down(window_.size - before, step)};
    os::search_for_pointers(pages_);
    // Each guard page costs two mappings, and half of them are left for the rest of the program.
    guards_left_ = static_cast<std::ptrdiff_t>(mapping_limit() / 4);
    return true;
  }

  bool extend(std::size_t end) {
    end = round_up(end, step);
    if (const address_range added{window_.begin + directory_mapped_, directory_size(end) - directory_mapped_};
        directory_size(end) > directory_mapped_) {
      if (!window_.hold(added)) return false;
      directory_mapped_ += added.size;
    }
    if (end <= mapped_) return true;
    if (!make_private_pages({window_.begin, directory_mapped_}) ||
        !window_.hold({pages_.begin + mapped_, end - mapped_}))
      return false;
    mapped_ = end;
    return true;
  }

  static constexpr std::size_t step = std::size_t{256} << 10;

  os::window window_;
  address_range pages_;
  std::size_t mapped_ = 0, directory_mapped_ = 0;
  std::atomic<std::size_t> used_;
  std::ptrdiff_t guards_left_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
