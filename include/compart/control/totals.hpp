#pragma once

#include <nlohmann/json.hpp>

#include <compart/compart.hpp>
#include <compart/live/repair_set.hpp>

// The counts of a process together with all its workers, living or not. A violation is counted there at once.
// Calls are counted thread by thread, and each process adds its own when it is asked and when it exits.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class process_totals {
 public:
  // Throws std::runtime_error.
  static process_totals& of_process() {
    static auto& totals = *new process_totals;
    return totals;
  }

  static constexpr os::nanoseconds longest_history = 60 * os::second;

  struct calls_and_failures {
    std::uint64_t calls = 0, failed = 0;
  };

  // In the child of a fork, which starts with its parent's counts.
  void leave_earlier_calls_to_parent() {
    const key_opened open;
    for (std::size_t index = 0; index < most_libraries; ++index) {
      library_calls_[index] = sum_counters_alone(index, index + 1).calls;
      at_fork_[index] = {library_calls_[index], process().violations->failed_calls[index]};
    }
    for (auto& [name, each] : patch_counters()) each.added_to_totals = each.counts.sum();
    owner_ = getpid();
    forked_at_ = os::now();
  }

  // It does not allocate, since _exit may be called where malloc may not.
  void add_own_calls() {
    if (owner_ != getpid()) return;
    repair_set::of_process().inspect_counts([&] {
      for_each_library([&](const library& each, std::size_t index) {
        const std::uint64_t calls = sum_counters(index, index + 1).calls;
        family_totals::find(family_.libraries, each.name).calls +=
            calls - std::exchange(library_calls_[index], calls);
      });
      for (auto& [name, each] : patch_counters()) {
        const std::uint64_t calls = each.counts.sum();
        family_totals::find(family_.patches, name).calls +=
            calls - std::exchange(each.added_to_totals, calls);
      }
    });
  }

  // As a worker exits. Where each request has a worker of its own, these are all that a trial can compare
  // with.
  void add_last_calls() {
    add_own_calls();
    const os::nanoseconds now = os::now();
    if (now - std::exchange(forked_at_, now - 2 * longest_history) > longest_history) return;
    for_each_library([&](const library& each, std::size_t index) {
      if (library_calls_[index] == at_fork_[index].calls) return;
      family_totals::finished_work& added =
          family_.last_works[family_.works_listed++ % std::size(family_.last_works)];
      added.ended_at = 0;
      added.library_key = family_totals::key_of(each.name);
      added.calls = library_calls_[index] - at_fork_[index].calls;
      added.failed_calls = process().violations->failed_calls[index] - at_fork_[index].failed;
      added.ended_at = now;
    });
  }

  // Since that long ago, or since the failures began.
  [[nodiscard]] calls_and_failures of_ended_workers(std::string_view library, os::nanoseconds span) const {
    const key_opened open;
    const auto add_up = [&](os::nanoseconds since, auto add) {
      for (const family_totals::finished_work& each : family_.last_works) {
        if (each.library_key == family_totals::key_of(library) && each.ended_at >= since) add(each);
      }
    };
    os::nanoseconds first_failure = os::never;
    add_up(std::max<os::nanoseconds>(os::now() - std::min(span, longest_history), 1),
           [&](const family_totals::finished_work& each) {
             if (each.failed_calls != 0)
               first_failure = std::min<os::nanoseconds>(first_failure, each.ended_at);
           });
    calls_and_failures sum;
    add_up(first_failure, [&](const family_totals::finished_work& each) {
      sum = {sum.calls + each.calls, sum.failed + each.failed_calls};
    });
    return sum;
  }

  // Of all libraries if the name is empty.
  [[nodiscard]] calls_and_failures of_library(std::string_view name) const {
    const key_opened open;
    calls_and_failures sum;
    for (const family_totals::entry& each : family_.libraries) {
      if (name.empty() || name == text_of(each.name))
        sum = {sum.calls + each.calls, sum.failed + each.failed_calls};
    }
    return sum;
  }

  [[nodiscard]] std::uint64_t calls_to_patch(const std::string& name) const {
    const key_opened open;
    return family_totals::find(family_.patches, name).calls;
  }

  [[nodiscard]] std::uint64_t crashes() const {
    const key_opened open;
    return family_.crashes;
  }

  [[nodiscard]] nlohmann::json as_json() const {
    const key_opened open;
    nlohmann::json libraries = nlohmann::json::array();
    std::uint64_t calls = 0, violations = 0;
    for (const family_totals::entry& each : family_.libraries) {
      calls += each.calls;
      violations += each.violations;
      if (each.key == 0) continue;
      libraries.push_back({{"name", text_of(each.name)},
                           {"calls", each.calls.load()},
                           {"violations", each.violations.load()},
                           {"failed_calls", each.failed_calls.load()}});
    }
    return {{"calls", calls}, {"violations", violations}, {"crashes", crashes()}, {"libraries", libraries}};
  }

  // The oldest first.
  [[nodiscard]] nlohmann::json last_violations() const {
    const key_opened open;
    std::map<std::uint64_t, nlohmann::json> sorted;
    for (const family_totals::violation& each : family_.last_violations) {
      const std::uint64_t number = each.number;
      const nlohmann::json shown{{"time", each.seconds},
                                 {"pid", each.process},
                                 {"library", text_of(each.library)},
                                 {"function", text_of(each.function)},
                                 {"description", text_of(each.description)}};
      if (number != 0 && number == each.number) sorted[number] = shown;
    }
    nlohmann::json all = nlohmann::json::array();
    for (const auto& [number, each] : sorted) all.push_back(each);
    return all;
  }

 private:
  template <class Visit>
  static void for_each_library(Visit visit) {
    const key_opened open;
    const os::locked lock{process().libraries->mutex};
    for (const library* each = process().libraries->first; each != nullptr; each = each->next)
      visit(*each, each->compartment.index);
  }

  static family_totals& share() {
    const key_opened open;
    violation_log& log = *process().violations;
    if (family_totals* known = log.family) return *known;
    const address_range pages = os::map_pages(0, round_up(sizeof(family_totals), arch::page_size),
                                              os::read_write, MAP_SHARED | MAP_ANONYMOUS);
    if (pages.size == 0 || !make_private_pages(pages))
      refuse("there is no memory to share with workers. {}", os::advice_on_mapping());
    auto& made = *reinterpret_cast<family_totals*>(pages.begin);
    for (const library* each : wrapped_libraries()) {
      family_totals::entry& counted = family_totals::find(made.libraries, each->name);
      counted.violations = stats(each->name).violations;
      counted.failed_calls = log.failed_calls[each->compartment.index].load();
    }
    return *(log.family = &made);
  }

  template <std::size_t Size>
  static std::string text_of(const char (&field)[Size]) {
    return {field, strnlen(field, Size)};
  }

  family_totals& family_ = share();
  std::uint64_t library_calls_[most_libraries] = {};  // that are in the totals
  calls_and_failures at_fork_[most_libraries];
  os::nanoseconds forked_at_ = 0;
  pid_t owner_ = getpid();
};

}  // namespace compart::detail
#pragma GCC visibility pop
