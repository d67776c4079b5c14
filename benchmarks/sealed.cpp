// What a call to a sealed library costs, and what a copy of one does.

#include <sys/mman.h>

#include <compart/zlib.hpp>

#include <thread>

#include "paired.hpp"
#include "support/faulty.hpp"
#include "support/plain.hpp"

namespace bench {
namespace {

namespace arch = compart::detail::arch;

constexpr int calls = 10'000;

double time_bare_lock() {
  static const arch::key_rights bits = arch::access_disabled(pkey_alloc(0, 0));
  return seconds_each(calls, [] {
    arch::write_key_rights(arch::read_key_rights() | bits);
    arch::write_key_rights(arch::read_key_rights() & ~bits);
  });
}

// What no gate to a thread pointer and rights of the library's own can do without.
double time_bare_crossing() {
  static const arch::key_rights bits = arch::access_disabled(pkey_alloc(0, 0));
  const auto write_thread_pointer = [own = arch::thread_pointer()] {
    asm volatile("wrfsbase %0" : : "r"(own) : "memory");
  };
  return seconds_each(calls, [&] {
    write_thread_pointer();
    arch::write_key_rights(arch::read_key_rights() | bits);
    arch::write_key_rights(arch::read_key_rights() & ~bits);
    write_thread_pointer();
  });
}

template <class Function, class... Arguments>
double time_calls(Function* function, Arguments... arguments) {
  make_opaque(function);
  return seconds_each(calls, [&] { benchmark::DoNotOptimize(function(arguments...)); });
}

template <class Function, class... Arguments>
void add_call_case(const std::string& name, double target, Function* wrapped, Function* plain,
                   Arguments... arguments) {
  add("gate on " + name + " / bare lock", 300, [=](benchmark::State& state) {
    compare(
        state, target, [&] { return time_calls(wrapped, arguments...) - time_calls(plain, arguments...); },
        time_bare_lock);
  });
}

// On a new thread, which has entered a compartment or has not.
double time_own_system_calls(bool has_entered) {
  double time = 0;
  std::thread{[&] {
    if (has_entered) zlibCompileFlags();
    time = seconds_each(2'000, [] { benchmark::DoNotOptimize(getppid()); });
  }}.join();
  return time;
}

}  // namespace

void add_sealed_cases() {
  static const Bytef byte = 1;
  add_call_case("an empty call", 3, zlibCompileFlags, PLAIN_ZLIB(zlibCompileFlags));
  add_call_case("adler32 of 1 byte", no_target, adler32, PLAIN_ZLIB(adler32), 1UL, &byte, 1U);
  add("bare crossing / bare lock", 300,
      [](benchmark::State& state) { compare(state, no_target, time_bare_crossing, time_bare_lock); });
  add("the program's own getppid / before any call", 100, [](benchmark::State& state) {
    compare(
        state, no_target, [] { return time_own_system_calls(true); },
        [] { return time_own_system_calls(false); });
  });
  add("a violation and a fresh copy / dlopen", 300, [](benchmark::State& state) {
    const auto load = [] { return seconds([] { dlclose(dlmopen(LM_ID_NEWLM, "libz.so.1", RTLD_NOW)); }); };
    compare(
        state, no_target, [] { return seconds([] { faulty_peek(0); }); }, load);
  });
}

}  // namespace bench
