#pragma once

#include <compart/os/log.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

[[gnu::cold, gnu::noinline]] inline void say_erased(fmt::string_view format, fmt::format_args args) {
  line message;
  message.add_erased(format, args);
  log_event::add_line("compart: ", message.c_str());
}

template <class... Args>
void say(fmt::format_string<const Args&...> format, const Args&... args) {
  say_erased(format_text(format), fmt::make_format_args(args...));
}

// For a program that cannot be protected as it was set up.
template <class... Args>
[[noreturn]] void refuse_to_start(fmt::format_string<const Args&...> format, const Args&... args) {
  log_event::end_open();
  say_erased(format_text(format), fmt::make_format_args(args...));
  _exit(EXIT_FAILURE);
}

// For a running program that cannot go on safely.
template <class... Args>
[[noreturn]] void die(fmt::format_string<const Args&...> format, const Args&... args) {
  log_event::end_open();
  say_erased(format_text(format), fmt::make_format_args(args...));
  std::abort();
}

inline const char* error_name(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : "an unknown error";
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
