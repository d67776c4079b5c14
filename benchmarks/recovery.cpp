// What it takes to fail a call, over the cheapest way to survive a fault at all.

#include <sys/mman.h>

#include <csetjmp>

#include "paired.hpp"
#include "support/faulty.hpp"

namespace bench {
namespace {

constexpr int faults = 100;

// The handler goes to the kernel directly, past compart's.
double time_bare_fault() {
  static sigjmp_buf back;
  static const volatile char* const closed =
      static_cast<char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  struct sigaction bare {
  }, ours{};
  bare.sa_handler = [](int) { siglongjmp(back, 1); };
  __sigaction(SIGSEGV, &bare, &ours);
  const double time = seconds_each(faults, [] {
    if (sigsetjmp(back, 1) == 0) benchmark::DoNotOptimize(+*closed);
  });
  __sigaction(SIGSEGV, &ours, nullptr);
  return time;
}

double time_peek(const void* address, int expected) {
  return seconds_each(faults, [&] {
    if (faulty_peek(reinterpret_cast<faulty_address>(address)) != expected)
      throw std::logic_error{"wrong result"};
  });
}

}  // namespace

void add_recovery_cases(setup now) {
  if (!now.calls_fail) return;
  // Reports are rate-limited, so the few that are made fall outside the quartiles.
  add("a whole failed call / bare SIGSEGV", 1000, [](benchmark::State& state) {
    const compart::safe_vector<char> key(32);
    compare(
        state, 3, [&] { return time_peek(key.data(), -1); }, time_bare_fault);
  });
}

}  // namespace bench
