#pragma once

#include <atomic>
#include <cstdint>

#include <compart/runtime/policy.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// One writer at a time, so adding needs no locked instruction.
class counter {
 public:
  void add(std::uint64_t amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_;
};

struct library_counters {
  counter calls, violations, bytes_copied;

  void add(const library_counters& other) {
    calls.add(other.calls.value());
    violations.add(other.violations.value());
    bytes_copied.add(other.bytes_copied.value());
  }
};

// By library, and last for what belongs to none.
using counter_table = library_counters[most_libraries + 1];

}  // namespace compart::detail
#pragma GCC visibility pop
