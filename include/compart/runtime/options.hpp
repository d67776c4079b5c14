#pragma once

#include <strings.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

#include <compart/os/message.hpp>
#include <compart/settings.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Each from the least protection to the most.
enum class backend_kind : std::uint8_t { none, mprotect, pkey, sealed, process };
enum class library_access : std::uint8_t { read, deny };
enum class violation_mode : std::uint8_t { log, fail, abort };

inline constexpr std::string_view backend_names[] = {"none", "mprotect", "pkey", "sealed", "process"};
inline constexpr std::string_view access_names[] = {"read", "deny"};
inline constexpr std::string_view violation_mode_names[] = {"log", "fail", "abort"};

inline std::string_view name_of(backend_kind kind) { return backend_names[static_cast<std::size_t>(kind)]; }

// Whether the library gets a copy of every argument, and so needs a description of every function.
inline bool isolates(backend_kind kind) { return kind >= backend_kind::sealed; }
inline const char* place_of(backend_kind isolating) {
  return isolating == backend_kind::sealed ? "a sealed compartment" : "a helper process";
}

// Takes the next item off a list with commas.
inline std::string_view take_item(std::string_view& list) {
  const std::string_view item = list.substr(0, list.find(','));
  list.remove_prefix(std::min(item.size() + 1, list.size()));
  return trimmed(item);
}

inline bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

// A library's name may have characters that a variable's cannot.
constexpr char letter_in_variable(char letter) {
  if (letter >= 'a' && letter <= 'z') return static_cast<char>(letter - 'a' + 'A');
  return (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ? letter : '_';
}

inline bool same_library(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return letter_in_variable(x) == letter_in_variable(y); });
}

// One setting, as the code and the environment give it.
class option {
 public:
  [[gnu::cold]] option(const char* variable, const char* in_code, std::string_view fallback, bool firm)
      : variable_{variable},
        from_code_{text_of(in_code)},
        from_environment_{text_of(secure_getenv(variable))},
        firm_{firm} {
    if (from_code_.empty()) from_code_ = fallback;
  }

  [[nodiscard]] const char* variable() const { return variable_; }
  [[nodiscard]] bool is_in_environment() const { return !from_environment_.empty(); }
  [[nodiscard]] std::string_view text() const {
    return from_environment_.empty() ? from_code_ : from_environment_;
  }

  // Checks the text. `strength` refuses what it does not know, and ranks the rest.
  template <class Strength>
  [[nodiscard]] auto checked(Strength strength) const {
    const auto promised = strength(*this, from_code_);
    const auto asked = strength(*this, text());
    if (firm_ && asked < promised) {
      os::refuse_to_start("{}={:?} is weaker than {:?}, and this program forbids that. Unset the variable.",
                          variable_, text(), from_code_);
    }
    return asked;
  }

  [[nodiscard, gnu::cold]] std::size_t index_of(std::string_view name,
                                                std::span<const std::string_view> names,
                                                const char* expected) const {
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (same_name(name, names[index])) return index;
    }
    os::refuse_to_start("{} has the unknown value {:?}. Use {}.", variable_, name.substr(0, 100), expected);
  }

 private:
  static std::string_view text_of(const char* text) { return text != nullptr ? trimmed(text) : ""; }

  const char* variable_;
  std::string_view from_code_, from_environment_;
  bool firm_;
};

// Back ends in order of preference.
struct backend_list {
  backend_kind items[std::size(backend_names)] = {};
  std::size_t count = 0;

  [[nodiscard]] const backend_kind* begin() const { return items; }
  [[nodiscard]] const backend_kind* end() const { return items + count; }
  [[nodiscard]] bool contains(backend_kind kind) const { return std::find(begin(), end(), kind) != end(); }
  void add(backend_kind kind) {
    if (!contains(kind)) items[count++] = kind;
  }
  // A list is as strong as the weakest back end that it may fall back to.
  bool operator<(const backend_list& other) const {
    return *std::min_element(begin(), end()) < *std::min_element(other.begin(), other.end());
  }
};

[[gnu::cold]] inline backend_list parse_backends(const option& setting, std::string_view text) {
  backend_list list;
  while (!text.empty()) {
    const std::string_view name = take_item(text);
    if (same_name(name, "auto")) {
      list.add(backend_kind::pkey);
      list.add(backend_kind::mprotect);
    } else {
      list.add(static_cast<backend_kind>(setting.index_of(
          name, backend_names, "auto, or a list of pkey, mprotect, sealed, process and none")));
    }
  }
  return list;
}

inline library_access parse_access(const option& setting, std::string_view text) {
  return static_cast<library_access>(setting.index_of(text, access_names, "deny or read"));
}

inline violation_mode parse_violation_mode(const option& setting, std::string_view text) {
  return static_cast<violation_mode>(setting.index_of(text, violation_mode_names, "abort, fail or log"));
}

// A limit is stronger the lower it is.
struct limit {
  std::int64_t value;

  bool operator<(const limit& other) const { return value > other.value; }
};

[[gnu::cold]] inline limit parse_limit(const option& setting, std::string_view text) {
  constexpr std::int64_t most = 1'000'000'000;
  if (same_name(text, "none")) return {most};
  char* rest = nullptr;
  const std::int64_t value = std::strtoll(text.data(), &rest, 10);
  if (rest == text.data() + text.size() && value > 0 && value <= most) return {value};
  os::refuse_to_start("{} has the unknown value {:?}. Use a whole number from 1 to {}, or none.",
                      setting.variable(), text.substr(0, 100), most);
}

inline bool list_contains(std::string_view list, std::string_view name) {
  while (!list.empty()) {
    if (same_name(take_item(list), name)) return true;
  }
  return false;
}

inline constexpr std::string_view default_time_limit = "60000";

struct options {
  option backends, access, on_violation, allow_ungated, time_limit, memory_limit;

  [[gnu::cold]] explicit options(const settings& code)
      : backends{"COMPART_BACKEND", code.backend, "auto", code.forbid_weakening},
        access{"COMPART_ACCESS", code.access, "deny", code.forbid_weakening},
        on_violation{"COMPART_ON_VIOLATION", code.on_violation, "abort", code.forbid_weakening},
        allow_ungated{"COMPART_ALLOW_UNGATED", code.allow_ungated, "", code.forbid_weakening},
        time_limit{"COMPART_TIME_LIMIT", code.time_limit, default_time_limit, code.forbid_weakening},
        memory_limit{"COMPART_MEMORY_LIMIT", code.memory_limit, "4096", code.forbid_weakening} {}
};

// The exemptions from the start-up check. Any that the code does not have is a weakening.
[[gnu::cold]] inline std::string_view checked_exemptions(const options& chosen, const settings& code) {
  (void)chosen.allow_ungated.checked([&](const option&, std::string_view list) {
    while (!list.empty()) {
      if (!list_contains(code.allow_ungated != nullptr ? code.allow_ungated : "", take_item(list))) return 0;
    }
    return 1;
  });
  return chosen.allow_ungated.text();
}

}  // namespace compart::detail
#pragma GCC visibility pop
