#pragma once

#include <compart/shims/signals.hpp>

// The older ways to set a handler or a mask. The C library's own would go round our sigaction and
// sigprocmask.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Those for which siginterrupt has asked that signal() should not restart system calls.
inline constinit std::atomic<word> interrupting_signals;

inline word bit_of_signal(int signal) { return signal >= 1 && signal < NSIG ? word{1} << (signal - 1) : 0; }

[[gnu::cold, gnu::noinline]] inline sighandler_t set_handler(int signal, sighandler_t handler,
                                                             unsigned flags) {
  struct sigaction action {
  }, previous{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  if (handler == SIG_ERR) errno = EINVAL;
  return handler != SIG_ERR && compart_sigaction(signal, &action, &previous) == 0 ? previous.sa_handler
                                                                                  : SIG_ERR;
}

// Returns the mask as it was.
[[gnu::cold, gnu::noinline]] inline word change_mask(int how, word signals) {
  sigset_t wanted{}, before{};
  std::memcpy(&wanted, &signals, sizeof signals);
  compart_pthread_sigmask(how, &wanted, &before);
  std::memcpy(&signals, &before, sizeof signals);
  return signals;
}

extern "C" {

[[gnu::used, gnu::cold, gnu::noinline]] inline sighandler_t compart_signal(int signal,
                                                                           sighandler_t handler) noexcept {
  return set_handler(signal, handler, (interrupting_signals & bit_of_signal(signal)) != 0 ? 0 : SA_RESTART);
}

// What signal() is in a program that is built for strict ISO C.
[[gnu::used, gnu::cold, gnu::noinline]] inline sighandler_t compart_sysv_signal(
    int signal, sighandler_t handler) noexcept {
  return set_handler(signal, handler, SA_RESETHAND | SA_NODEFER);
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_siginterrupt(int signal, int interrupts) noexcept {
  struct sigaction action {};
  if (compart_sigaction(signal, nullptr, &action) != 0) return -1;
  interrupts != 0 ? interrupting_signals |= bit_of_signal(signal)
                  : interrupting_signals &= ~bit_of_signal(signal);
  action.sa_flags = (action.sa_flags & ~SA_RESTART) | (interrupts != 0 ? 0 : SA_RESTART);
  return compart_sigaction(signal, &action, nullptr);
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sigignore(int signal) noexcept {
  return set_handler(signal, SIG_IGN, 0) != SIG_ERR ? 0 : -1;
}

[[gnu::used, gnu::cold, gnu::noinline]] inline sighandler_t compart_sigset(int signal,
                                                                           sighandler_t handler) noexcept {
  struct sigaction previous {};
  if (compart_sigaction(signal, nullptr, &previous) != 0 ||
      (handler != SIG_HOLD && set_handler(signal, handler, 0) == SIG_ERR))
    return SIG_ERR;
  const word bit = bit_of_signal(signal);
  return (change_mask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, bit) & bit) != 0 ? SIG_HOLD
                                                                                      : previous.sa_handler;
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sighold(int signal) noexcept {
  return compart_sigset(signal, SIG_HOLD) != SIG_ERR ? 0 : -1;
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sigblock(int signals) noexcept {
  return static_cast<int>(change_mask(SIG_BLOCK, static_cast<unsigned>(signals)));
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_sigsetmask(int signals) noexcept {
  return static_cast<int>(change_mask(SIG_SETMASK, static_cast<unsigned>(signals)));
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
