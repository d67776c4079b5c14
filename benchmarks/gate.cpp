// What the gate adds to a call that does almost nothing, over the bare lock and unlock that it cannot avoid.

#include <sys/mman.h>

#include <compart/zlib.hpp>

#include "paired.hpp"
#include "support/plain.hpp"

COMPART_LIBRARY(lzma, "liblzma.so.5");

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
  make_opaque(function);
  const Bytef byte = 1;
  return seconds_each(calls, [&] { benchmark::DoNotOptimize(function(1, &byte, 1)); });
}

double time_lzma_crc32(int calls, void* address) {
  auto* function = reinterpret_cast<std::uint32_t (*)(const void*, std::size_t, std::uint32_t)>(address);
  make_opaque(function);
  const Bytef byte = 1;
  return seconds_each(calls, [&] { benchmark::DoNotOptimize(function(&byte, 1, 0)); });
}

double time_bare_lock(int calls, setup now) {
  return now.keys ? seconds_each(calls, [] { lock_and_unlock_key(); })
                  : seconds_each(calls, lock_and_unlock_pages);
}

void add_case_by_name(setup now) {
  add("gate by name on lzma_crc32 of 1 byte / bare lock", 1000, [now](benchmark::State& state) {
    const compart::safe_vector<char> key(32);
    const int calls = now.keys ? 10'000 : 100;
    void* const stub = dlsym(dlopen("liblzma.so.5", RTLD_NOW), "lzma_crc32");
    void* const plain = support::own_function("liblzma.so.5", "lzma_crc32");
    compare(
        state, now.keys ? 1.5 : no_target,
        [&] { return time_lzma_crc32(calls, stub) - time_lzma_crc32(calls, plain); },
        [&] { return time_bare_lock(calls, now); });
  });
}

}  // namespace

void add_gate_cases(setup now) {
  if (now.reads_allowed) return;
  if (!now.calls_fail) add_case_by_name(now);
  add("gate on adler32 of 1 byte / bare lock", 1000, [now](benchmark::State& state) {
    const compart::safe_vector<char> key(32);
    const int calls = now.keys ? 10'000 : 100;
    compare(
        state,
        now.calls_fail ? no_target
        : now.keys     ? (__builtin_cpu_is("intel") ? 1.35 : 1.15)
                       : 1.10,
        [&] { return time_adler32(calls, adler32) - time_adler32(calls, PLAIN_ZLIB(adler32)); },
        [&] { return time_bare_lock(calls, now); });
  });
}

}  // namespace bench
