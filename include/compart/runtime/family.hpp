#pragma once

#include <atomic>
#include <ctime>
#include <span>
#include <string_view>

#include <compart/os/hash.hpp>
#include <compart/os/text.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// What a process with a control server shares with all its workers, so that it outlasts each of them. A
// worker may have fewer rights, so nothing here is more than a number or a text to show.
struct family_totals {
  using count = std::atomic<std::uint64_t>;

  // By name, since workers may load libraries in any order.
  struct entry {
    count key, calls, violations, failed_calls;
    char name[104];
  };

  struct violation {
    count number;  // from 1; zero while it is being written
    std::int64_t seconds;
    pid_t process;
    char library[40], function[96], description[320];
  };

  // What a short-lived worker did with one library.
  struct finished_work {
    std::atomic<std::int64_t> ended_at;  // zero while it is being written
    count library_key, calls, failed_calls;
  };

  static std::uint64_t key_of(std::string_view name) { return hash_of(name) | 1; }

  template <std::size_t Size>
  static void store(char (&to)[Size], std::string_view text) {
    to[text.copy(to, Size - 1)] = '\0';
  }

  // The last one takes all that have no room.
  [[gnu::cold]] static entry& find(std::span<entry> all, std::string_view name) {
    const std::uint64_t key = key_of(name);
    for (entry& each : all.first(all.size() - 1)) {
      std::uint64_t held = 0;
      if (each.key.compare_exchange_strong(held, key)) store(each.name, name);
      if (held == 0 || held == key) return each;
    }
    return all.back();
  }

  // From a signal handler too.
  [[gnu::cold]] void add_violation(const char* library, const char* function, const char* description) {
    ++find(libraries, library).violations;
    const std::uint64_t number = ++violations_listed;
    violation& added = last_violations[number % std::size(last_violations)];
    added.number = 0;
    added.seconds = std::time(nullptr);
    added.process = getpid();
    store(added.library, library);
    store(added.function, function);
    store(added.description, description);
    added.number = number;
  }

  entry libraries[64], patches[256];
  count crashes, violations_listed, works_listed;
  violation last_violations[10];
  finished_work last_works[1'024];
};

}  // namespace compart::detail
#pragma GCC visibility pop
