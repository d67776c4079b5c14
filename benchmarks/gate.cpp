// What the gate adds to a call that does almost nothing, over the bare lock and unlock that it cannot avoid.

#include <sys/mman.h>

#include <compart/zlib.hpp>

#include "paired.hpp"
#include "support/plain.hpp"

namespace bench {
namespace {

namespace detail = compart::detail;

// As pkey_set does, but inlined.
void lock_and_unlock_key() {
  const auto bits = detail::process().anchor.key_bits;
  detail::arch::write_key_rights(detail::arch::read_key_rights() | bits);
  detail::arch::write_key_rights(detail::arch::read_key_rights() & ~bits);
}

void lock_and_unlock_pages() {
  const detail::address_range pages = detail::process().heap->committed;
  mprotect(pages.data(), pages.size, PROT_NONE);
  mprotect(pages.data(), pages.size, PROT_READ | PROT_WRITE);
}

double time_adler32(int calls, decltype(adler32)* function) {
  benchmark::DoNotOptimize(function);
  const Bytef byte = 1;
  return seconds_each(calls, [&] { benchmark::DoNotOptimize(function(1, &byte, 1)); });
}

}  // namespace

void add_gate_cases(setup now) {
  if (now.reads_allowed) return;
  add("gate on adler32 of 1 byte / bare lock", 1000, [now](benchmark::State& state) {
    const compart::safe_vector<char> key(32);
    const int calls = now.keys ? 10'000 : 100;
    compare(
        state,
        now.calls_fail ? no_target
        : now.keys     ? 1.25
                       : 1.10,
        [&] { return time_adler32(calls, adler32) - time_adler32(calls, PLAIN_ZLIB(adler32)); },
        [&] {
          return now.keys ? seconds_each(calls, [] { lock_and_unlock_key(); })
                          : seconds_each(calls, lock_and_unlock_pages);
        });
  });
}

}  // namespace bench
