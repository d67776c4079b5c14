#include <sys/mman.h>

#include <compart/zlib.hpp>
#include <cstdlib>
#include <cstring>

#include "paired.hpp"

namespace bench {
namespace {

template <class Allocate, class Free>
double time_32_bytes(Allocate allocate, Free free) {
  return seconds_each(20'000, [&] {
    std::size_t size = 32;
    make_opaque(size);
    void* block = allocate(size);
    make_opaque(block);
    free(block);
  });
}

void small_blocks(benchmark::State& state) {
  compare(
      state, 1.5,
      [] {
        return time_32_bytes([](std::size_t size) { return compart::safe_alloc(size); },
                             [](void* block) { compart::safe_free(block); });
      },
      [] {
        return time_32_bytes([](std::size_t size) { return std::malloc(size); },
                             [](void* block) { std::free(block); });
      });
}

void large_lock(benchmark::State& state) {
  constexpr std::size_t size = std::size_t{256} << 20;
  const compart::safe_vector<char> touched(size, 1);
  void* small_pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(small_pages, size, MADV_NOHUGEPAGE);
  std::memset(small_pages, 1, size);
  compare(
      state, 0.01, [] { return seconds_each(100, zlibCompileFlags); },
      [&] {
        return seconds([&] {
          mprotect(small_pages, size, PROT_NONE);
          mprotect(small_pages, size, PROT_READ | PROT_WRITE);
        });
      });
  munmap(small_pages, size);
}

}  // namespace

void add_heap_cases(setup now) {
  if (now.reads_allowed) return;
  add("safe_alloc and safe_free of 32 B / malloc", 1000, small_blocks);
  // Last, since the range that is locked never shrinks.
  if (!now.keys) add("lock 256 MiB / mprotect of 4 KiB pages", 50, large_lock);
}

}  // namespace bench
