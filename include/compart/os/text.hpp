#pragma once

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string_view>

// Both need the rest of fmt. clang and gcc mangle fmt 9's vformat_to differently, so clang cannot use the one
// in a libfmt built by gcc. From fmt 11 on, a string_view that is formatted without it rules out including it
// later.
#if (defined(__clang__) && FMT_VERSION < 100000) || FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// fmt 9 has only the conversion, which fmt 12 deprecates.
template <class Format>
fmt::string_view format_text(const Format& format) {
  if constexpr (requires { format.get(); }) {
    return format.get();
  } else {
    return format;
  }
}

}  // namespace compart::detail

namespace compart::detail::os {

class errno_keeper {
 public:
  errno_keeper() = default;
  errno_keeper(const errno_keeper&) = delete;
  errno_keeper& operator=(const errno_keeper&) = delete;
  ~errno_keeper() { errno = saved_; }

 private:
  int saved_ = errno;
};

// Text that allocates nothing, so that a signal handler can build it. What does not fit is cut.
template <std::size_t Capacity>
class text {
 public:
  template <class... Args>
  void add(fmt::format_string<const Args&...> format, const Args&... args) {
    add_erased(format_text(format), fmt::make_format_args(args...));
  }

  [[gnu::cold, gnu::noinline]] void add_erased(fmt::string_view format, fmt::format_args args) {
    const std::size_t room = Capacity - 1 - size_;
    size_ += std::min(room, fmt::vformat_to_n(characters_ + size_, room, format, args).size);
    characters_[size_] = '\0';
  }

  [[nodiscard]] const char* c_str() const { return characters_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  char characters_[Capacity] = {};
  std::size_t size_ = 0;
};

using line = text<1024>;

// Raw system calls, because write() is a cancellation point. A closed pipe or RLIMIT_FSIZE must not end the
// program over a write that it did not make.
[[gnu::cold]] inline bool write_without_signals(int file, const char* characters, std::size_t size) {
  const auto bit = [](int signal) { return 1UL << (signal - 1); };
  unsigned long blocked = bit(SIGPIPE) | bit(SIGXFSZ), before = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof before);
  long written = 0;
  while ((written = syscall(SYS_write, file, characters, size)) < 0 && errno == EINTR) {
  }
  const errno_keeper keeper;
  const timespec at_once{};
  if (const unsigned long caused = bit(errno == EPIPE ? SIGPIPE : SIGXFSZ);
      written < 0 && (errno == EPIPE || errno == EFBIG))
    syscall(SYS_rt_sigtimedwait, &caused, nullptr, &at_once, sizeof caused);
  blocked &= ~before;
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &blocked, nullptr, sizeof blocked);
  return written >= 0;
}

inline void write_to_stderr(const char* characters, std::size_t size) {
  const errno_keeper keeper;
  write_without_signals(STDERR_FILENO, characters, size);
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
