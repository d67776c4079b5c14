#pragma once

#include <atomic>
#include <ctime>
#include <string_view>

#include <compart/os/text.hpp>

// Standard error, as text or as one line of JSON for each event. Nothing here allocates.

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

enum class log_format : std::uint8_t { unknown, text, json };
inline constexpr char log_format_variable[] = "COMPART_LOG_FORMAT";

// Each module has its own. One that is loaded late takes the runtime's, since the environment may be gone.
inline constinit std::atomic<log_format> chosen_log_format;

[[gnu::cold]] inline bool logs_json() {
  if (chosen_log_format != log_format::unknown) return chosen_log_format == log_format::json;
  const char* set = secure_getenv(log_format_variable);
  const std::string_view name = trimmed(set != nullptr ? set : "");
  return name.size() == 4 && strncasecmp(name.data(), "json", 4) == 0;
}

// Of the character that the text starts with. Zero if that is not UTF-8.
[[gnu::cold]] inline std::size_t size_of_character(std::string_view bytes) {
  const auto at = [&](std::size_t index) -> unsigned {
    return index < bytes.size() ? static_cast<unsigned char>(bytes[index]) : 0;
  };
  const unsigned first = at(0);
  const std::size_t size = first < 0x80                   ? 1
                           : first < 0xC2 || first > 0xF4 ? 0
                           : first < 0xE0                 ? 2
                           : first < 0xF0                 ? 3
                                                          : 4;
  const unsigned lowest = first == 0xE0   ? 0xA0
                          : first == 0xF0 ? 0x90
                                          : 0x80,
                 highest = first == 0xED   ? 0x9F
                           : first == 0xF4 ? 0x8F
                                           : 0xBF;
  for (std::size_t index = 1; index < size; ++index) {
    if (at(index) < (index == 1 ? lowest : 0x80) || at(index) > (index == 1 ? highest : 0xBF)) return 0;
  }
  return size;
}

// While it lives, the thread's lines make one event. The first is its message, and the rest are its details.
class log_event {
 public:
  [[gnu::cold, gnu::noinline]] explicit log_event(const char* kind) {
    if (!logs_json() || is_open()) return;
    const errno_keeper keeper;
    const auto self = static_cast<pid_t>(syscall(SYS_gettid));
    // The holder may have died, or have been left behind by a fork.
    const timespec pause{0, 1'000'000};
    pid_t none = 0;
    for (int tries = 0; tries < 2'000 && !holder_.compare_exchange_strong(none, self) &&
                        syscall(SYS_tgkill, getpid(), none, 0) == 0;
         ++tries, none = 0)
      syscall(SYS_nanosleep, &pause, nullptr);
    holder_ = self;
    is_own_ = true;
    size_ = lines_ = 0;
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    text<128> start;
    start.add(R"({{"time":{}.{:03},"pid":{},"event":"{}")", now.tv_sec, now.tv_nsec / 1'000'000, getpid(),
              kind);
    put(start.c_str());
  }
  log_event(const log_event&) = delete;
  log_event& operator=(const log_event&) = delete;
  ~log_event() {
    if (is_own_) end_open();
  }

  // For a thread that will not get to the destructor.
  [[gnu::cold, gnu::noinline]] static void end_open() {
    if (holder_ == 0 || !is_open()) return;
    put(lines_ > 1 ? "]}\n" : "}\n");
    write_to_stderr(json_, size_);
    holder_ = 0;
  }

  // Before the first line.
  [[gnu::cold]] void add_field(const char* name, std::string_view value) const {
    if (!is_own_) return;
    for (const char* each : {",\"", name, "\":"}) put(each);
    put_quoted(value);
  }

  // As text it comes after the prefix.
  [[gnu::cold, gnu::noinline]] static void add_line(const char* prefix, std::string_view said) {
    const log_event unless_open{"message"};
    if (!logs_json()) {
      text<1100> whole;
      whole.add("{}{}\n", prefix, said.substr(0, 1'024));
      return write_to_stderr(whole.c_str(), whole.size());
    }
    if (size_ + 2 * spare > sizeof json_) return;
    put(lines_ == 0 ? R"(,"message":)" : lines_ == 1 ? R"(,"details":[)" : ",");
    ++lines_;
    put_quoted(said);
  }

 private:
  static constexpr std::size_t spare = 64;

  static bool is_open() { return holder_ == syscall(SYS_gettid); }
  static void put(std::string_view bytes) { size_ += bytes.copy(json_ + size_, sizeof json_ - size_); }

  [[gnu::cold, gnu::noinline]] static void put_quoted(std::string_view rest) {
    put("\"");
    while (!rest.empty() && size_ + spare < sizeof json_) {
      const std::size_t size = size_of_character(rest);
      const unsigned first = static_cast<unsigned char>(rest[0]),
                     last = static_cast<unsigned char>(rest[size == 2 ? 1 : 0]);
      const bool is_control = first < ' ' || first == 0x7F || (first == 0xC2 && last < 0xA0);
      text<8> escaped;
      if (size == 0 || is_control || first == '"' || first == '\\')
        escaped.add("\\u{:04x}", size != 0 ? last : 0xFFFDU);
      put(escaped.size() != 0 ? escaped.c_str() : rest.substr(0, size));
      rest.remove_prefix(std::max<std::size_t>(size, 1));
    }
    put("\"");
  }

  static inline constinit std::atomic<pid_t> holder_;
  static inline constinit char json_[16 << 10] = {};
  static inline constinit std::size_t size_ = 0, lines_ = 0;
  bool is_own_ = false;
};

}  // namespace compart::detail::os
#pragma GCC visibility pop
