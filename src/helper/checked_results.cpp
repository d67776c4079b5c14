#include "checked_results.hpp"

#include <fcntl.h>

#include "checked_findings.hpp"
#include "checked_heap.hpp"

namespace compart::detail::remote {
namespace {

constexpr std::size_t most_watched_pages = 64;
std::atomic<word> watched_results[64];

address_range watched_pages(address_range bytes) {
  const word first = round_down(bytes.begin, arch::page_size);
  return {first, std::min(bytes.end() - first, most_watched_pages * arch::page_size)};
}

bool is_any_touched(address_range pages) {
  unsigned char resident[most_watched_pages] = {};
  return mincore(pages.data(), pages.size, resident) == 0 &&
         std::ranges::any_of(resident, [](unsigned char each) { return (each & 1) != 0; });
}

// False also if the kernel does not say.
bool is_only_read(address_range pages) {
  constexpr std::uint64_t present = std::uint64_t{1} << 63, swapped = std::uint64_t{1} << 62,
                          exclusive = std::uint64_t{1} << 56;
  std::uint64_t entries[most_watched_pages] = {};
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_known = pread(file, entries, pages.size / arch::page_size * sizeof *entries,
                              static_cast<off_t>(pages.begin / arch::page_size * sizeof *entries)) > 0;
  close(file);
  std::uint64_t seen = 0;
  for (const std::uint64_t each : entries) seen |= each;
  return is_known && (seen & (present | swapped | exclusive)) == present;
}

void check_result(std::atomic<word>& watched) {
  word start = watched;
  const std::optional<freeable_block> block = start != 0 ? freeable_block_near(start) : std::nullopt;
  if (!block) return;
  const os::errno_keeper keeper;
  const address_range pages = watched_pages(block->bytes);
  if (!is_any_touched(pages)) return;
  const bool is_mistake = is_only_read(pages);
  // Another thread may have ended the watch meanwhile, and then read it for compart's own ends.
  if (watched.compare_exchange_strong(start, 0) && is_mistake) stop_at_early_read(*block);
}

}  // namespace

void watch_result(word start) {
  const std::optional<freeable_block> block = freeable_block_near(start);
  if (!block) return;
  if (!os::advise(watched_pages(block->bytes), MADV_DONTNEED)) return;
  for (std::atomic<word>& each : watched_results) {
    if (word none = 0; each.compare_exchange_strong(none, start)) return;
  }
}

void check_watched_results() { std::ranges::for_each(watched_results, check_result); }

void stop_watching_results() {
  check_watched_results();
  std::ranges::fill(watched_results, word{0});
}

void stop_watching_result(word start) {
  for (std::atomic<word>& each : watched_results) {
    if (each != start) continue;
    check_result(each);
    word expected = start;
    each.compare_exchange_strong(expected, 0);
  }
}

}  // namespace compart::detail::remote
