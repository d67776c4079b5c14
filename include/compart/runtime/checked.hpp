#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <type_traits>

#include <compart/arch/cpu.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

using arch::word;

extern "C" [[noreturn, gnu::cold, gnu::used, gnu::noinline]] inline void compart_report_damage() {
  // Our own handler would read the damaged data again.
  const word by_default[4] = {};
  syscall(SYS_rt_sigaction, SIGABRT, by_default, nullptr, sizeof(word));
  os::die(
      "compart's own data has been overwritten, probably by a library that overflowed a global or "
      "thread-local "
      "array. The process ends, since SAFE could no longer be kept locked.");
}

// A value that the lock depends on, but that has to lie where a library can write. It is stored multiplied,
// so that any one changed byte, and nearly any other stray write, gives a number that is out of range. It
// is one word, since a signal handler may look at any moment.
template <class T>
class checked {
 public:
  checked& operator=(T value) {
    __atomic_store_n(&stored_, encoded(value), __ATOMIC_RELAXED);
    return *this;
  }

  operator T() const {
    const word value = __atomic_load_n(&stored_, __ATOMIC_RELAXED) * arch::decoding_factor;
    if (value >> arch::address_bits != 0) [[unlikely]]
      compart_report_damage();
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(value);
    } else {
      return static_cast<T>(value);
    }
  }

  T operator->() const { return *this; }

  // False if it did not hold what was expected.
  bool replace(T expected, T wanted) {
    word known = encoded(expected);
    return __atomic_compare_exchange_n(&stored_, &known, encoded(wanted), false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
  }

 private:
  static word encoded(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<word>(value) * arch::encoding_factor;
    } else {
      return static_cast<word>(value) * arch::encoding_factor;
    }
  }

  word stored_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
