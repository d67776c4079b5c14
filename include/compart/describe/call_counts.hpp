#pragma once

#include <atomic>
#include <cstdint>
#include <iterator>

#include <compart/arch/cpu.hpp>

// The calls that have reached a patch. Patch files share this with the process, so it may never change.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A thread has a slot by its thread pointer, so it needs no thread-local data, and writes no line that
// another reads. Its memory starts as zeros, and then gets `prepare`.
struct call_counts {
  static constexpr std::uint32_t hash_factor = 0x9E37'79B1;
  static constexpr unsigned hash_bits = 8;
  static constexpr std::uint64_t for_all_others = 1;

  struct slot {
    alignas(64) std::atomic<std::uint64_t> calls;
    alignas(64) std::atomic<std::uint64_t> thread;
  };

  void prepare() { last().thread = for_all_others; }
  slot& last() { return slots[std::size(slots) - 1]; }

  [[gnu::always_inline]] void add_call() {
    const auto thread = reinterpret_cast<std::uint64_t>(arch::thread_pointer());
    slot& first = slots[static_cast<std::uint32_t>(thread) * hash_factor >> (32 - hash_bits)];
    if (first.thread.load(std::memory_order_relaxed) != thread) [[unlikely]]
      return add_from(&first, thread);
    first.calls.store(first.calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t sum() const {
    std::uint64_t all = 0;
    for (const slot& each : slots) all += each.calls.load(std::memory_order_relaxed);
    return all;
  }

  slot slots[2 << hash_bits];

 private:
  [[gnu::noinline]] void add_from(slot* next, std::uint64_t thread) {
    for (; next != &last(); ++next) {
      std::uint64_t holder = next->thread;
      if (holder == thread || (holder == 0 && next->thread.compare_exchange_strong(holder, thread)))
        return next->calls.store(next->calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
    ++last().calls;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
