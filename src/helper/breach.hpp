#pragma once

#include <compart/live/refusal.hpp>
#include <compart/lock/fork.hpp>
#include <compart/violation.hpp>
#include <exception>

#include "wire/wire.hpp"

// The ways in which a call to a helper ends badly. They are thrown only through the plug-in's own frames.

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace remote {

using arch::word;

// The helper has misbehaved or died, and is not used again.
struct breach {
  violation_kind kind;
  std::string what;
  word address = 0;
  std::string backtrace{};
  bool is_bystander = false;         // another call, or none, was at fault
  std::string variant{}, finding{};  // its name, and all that its sanitizer wrote
  bool is_sealed = false;
  arch::memory_access access{};  // of the address

  [[nodiscard]] std::string described() const {
    return variant.empty() ? what : fmt::format("variant {:?}: {}", variant, what);
  }
};

// The call cannot be made in a helper. The helper is not at fault.
struct unsupported {
  std::string why;
};

// A handle's helper ended just before the call, and the one that has taken its place is not at fault.
struct lost_handle {};

template <class... Args>
[[noreturn]] void bad_result(fmt::format_string<const Args&...> format, const Args&... args) {
  throw breach{violation_kind::bad_result, fmt::vformat(format_text(format), fmt::make_format_args(args...))};
}

// A helper's text, fit for one line of a log.
inline std::string printable(std::string_view text) {
  std::string shown{text};
  std::replace_if(
      shown.begin(), shown.end(), [](char each) { return each < ' ' || each > '~'; }, '?');
  return shown;
}

}  // namespace remote
}  // namespace compart::detail
#pragma GCC visibility pop
