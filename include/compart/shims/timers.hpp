#pragma once

#include <ctime>

#include <compart/arch/cpu.hpp>
#include COMPART_DETAIL_TIMER_STUBS
#include <compart/lock/safe_lock.hpp>
#include <compart/shims/interpose.hpp>

// The C library runs a SIGEV_THREAD timer's function with every signal blocked, the faults too.

#pragma GCC visibility push(hidden)
namespace compart::detail {

static_assert(std::extent_v<decltype(signal_chain::timer_functions)> == arch::timer_stub_count);

inline constinit checked<void*> next_timer_create;

// By function, so that nothing has to be freed while a notification may be on its way.
[[gnu::cold, gnu::noinline]] inline auto stub_for_timer(void (*function)(sigval)) {
  const key_opened open;
  for (std::size_t index = 0; index < arch::timer_stub_count; ++index) {
    if (decltype(function) known = nullptr;
        process().signals->timer_functions[index].compare_exchange_strong(known, function) ||
        known == function)
      return reinterpret_cast<decltype(function)>(arch::timer_stub(index));
  }
  os::say(
      "more than {} different functions serve SIGEV_THREAD timers. This one must unblock SIGSEGV before it "
      "touches SAFE.",
      arch::timer_stub_count);
  return function;
}

extern "C" {

[[gnu::used, gnu::cold, gnu::noinline]] inline void compart_notify(sigval value, unsigned index) {
  open_key();
  unblock_faults();
  process().signals->timer_functions[index].load()(value);
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_timer_create(clockid_t clock, sigevent* event,
                                                                        timer_t* timer) noexcept {
  auto* next = next_definition<decltype(compart_timer_create)>(next_timer_create, "timer_create");
  if (!handles_faults() || event == nullptr || event->sigev_notify != SIGEV_THREAD || inside_library())
    return next(clock, event, timer);
  sigevent given = *event;
  given.sigev_notify_function = stub_for_timer(event->sigev_notify_function);
  return next(clock, &given, timer);
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
