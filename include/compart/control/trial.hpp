#pragma once

#include <cmath>
#include <deque>

#include <compart/control/totals.hpp>
#include <compart/control/workers.hpp>

// A change that the process takes back by itself if things get worse.

#pragma GCC visibility push(hidden)
namespace compart::detail {

using calls_and_failures = process_totals::calls_and_failures;

// How many calls have failed lately in this process. It is kept only while some do, so a quiet process
// sleeps.
class failure_history {
 public:
  static constexpr os::nanoseconds longest = process_totals::longest_history;

  // Returns whether it needs the clock. Otherwise `wake` is called at the next failure.
  bool catch_up(void (*wake)()) {
    const key_opened open;
    violation_log& log = *process().violations;
    const os::nanoseconds now = os::now();
    log.on_next_failure = wake;
    if (const std::uint64_t failed = all_failed_calls(); std::exchange(failed_, failed) != failed)
      last_failure_ = now;
    while (!samples_.empty() && now - samples_.front().time > longest) samples_.pop_front();
    if (last_failure_ == 0 || now - last_failure_ > longest) return false;
    log.on_next_failure = nullptr;
    if (samples_.empty() || now - samples_.back().time > os::second / 2) samples_.push_back(take_sample());
    return true;
  }

  // Since that long ago, or since the failures began. Of all libraries if the name is empty.
  [[nodiscard]] calls_and_failures lately(const std::string& library, os::nanoseconds span) const {
    if (samples_.empty()) return {};
    const sample now = take_sample();
    const auto after = std::ranges::upper_bound(samples_, now.time - span, {}, &sample::time);
    const calls_and_failures first = counts_of(after != samples_.begin() ? after[-1] : *after, library),
                             last = counts_of(now, library);
    return {last.calls - first.calls, last.failed - first.failed};
  }

 private:
  struct sample {
    os::nanoseconds time;
    std::map<std::string, calls_and_failures> libraries;
  };

  static std::uint64_t all_failed_calls() {
    const key_opened open;
    std::uint64_t sum = 0;
    for (const std::atomic<std::uint64_t>& each : process().violations->failed_calls) sum += each;
    return sum;
  }

  static sample take_sample() {
    const key_opened open;
    sample made{os::now(), {}};
    for (const library* each : wrapped_libraries())
      made.libraries[each->name] = {stats(each->name).calls,
                                    process().violations->failed_calls[each->compartment.index]};
    return made;
  }

  static calls_and_failures counts_of(const sample& taken, const std::string& library) {
    calls_and_failures sum;
    for (const auto& [name, each] : taken.libraries) {
      if (library.empty() || name == library) sum = {sum.calls + each.calls, sum.failed + each.failed};
    }
    return sum;
  }

  std::deque<sample> samples_;
  // A worker starts with its parent's.
  std::uint64_t failed_ = all_failed_calls();
  os::nanoseconds last_failure_ = 0;
};

class trial {
 public:
  enum class state : std::uint8_t { running, kept, reverted };

  // Just before the change is made.
  trial(const control_request& asked, std::list<std::shared_ptr<worker>> workers)
      : name{asked.name},
        change{asked.change},
        length_{asked.trial * os::millisecond},
        workers_{std::move(workers)} {
    std::erase_if(workers_, [](const std::shared_ptr<worker>& each) { return !each->is_alive(); });
    const process_totals& totals = process_totals::of_process();
    at_start_[""] = totals.of_library("");
    for (const struct library* each : wrapped_libraries())
      at_start_[each->name] = totals.of_library(each->name);
  }

  // The library is empty for a change to the program, which is judged by the calls of all.
  void begin(std::string changed_library, calls_and_failures earlier) {
    library = std::move(changed_library);
    before_ = earlier;
    began_ = os::now();
  }

  // The totals are up to date.
  void judge() {
    const process_totals& totals = process_totals::of_process();
    const calls_and_failures now = totals.of_library(library), start = at_start_[library];
    since_.failed = now.failed - start.failed;
    // A killed worker has added its failures, and not its calls.
    since_.calls = std::max(now.calls - start.calls, since_.failed);
    const os::nanoseconds passed = os::now() - began_;
    // An attack comes in bursts, so a moment says little.
    const bool has_seen_enough = before_.failed == 0 || passed >= std::min(length_, os::second);
    const pid_t dead = find_dead_worker();
    if (totals.crashes() != crashes_) {
      end(state::reverted, "a worker died of a crash");
    } else if (dead != 0) {
      end(state::reverted, fmt::format("a worker died (process {})", dead));
    } else if (has_seen_enough && is_worse()) {
      end(state::reverted, comparison());
    } else if (passed >= length_) {
      end(state::kept, since_.calls != 0 ? comparison() : "no call was made, so it is untried");
    }
  }

  void end(state how, std::string why) {
    is = how;
    reason = std::move(why);
    workers_.clear();
  }

  [[nodiscard]] nlohmann::json as_json() const {
    constexpr const char* states[] = {"running", "kept", "reverted"};
    const os::nanoseconds left =
        is == state::running ? std::max<os::nanoseconds>(began_ + length_ - os::now(), 0) : 0;
    return {{"name", name},
            {"id", fmt::format("{:016x}", change)},
            {"state", states[static_cast<std::size_t>(is)]},
            {"reason", reason},
            {"milliseconds_left", left / os::millisecond},
            {"calls", since_.calls},
            {"failed_calls", since_.failed},
            {"calls_before", before_.calls},
            {"failed_calls_before", before_.failed}};
  }

  const std::string name;
  const std::uint64_t change;
  std::string library, reason;
  state is = state::running;

 private:
  // Zero if there is none. One that has left is forgotten, since what it has become may end in any way.
  pid_t find_dead_worker() {
    pid_t dead = 0;
    workers_.remove_if([&](const std::shared_ptr<worker>& each) {
      const worker::fate found = each->present_fate();
      if (found == worker::fate::has_died) dead = each->number();
      return found != worker::fate::lives;
    });
    return dead;
  }

  // By more than chance and a changing mix of requests explain: half as many again, and three standard
  // deviations.
  [[nodiscard]] bool is_worse() const {
    if (before_.failed == 0) return since_.failed != 0;
    const double scale =
        static_cast<double>(since_.calls) / static_cast<double>(std::max(before_.calls, before_.failed));
    const double expected = scale * static_cast<double>(before_.failed),
                 good = static_cast<double>(since_.calls) - expected;
    return static_cast<double>(since_.failed) >
           expected + std::min(expected, good) / 2 + 3 * std::sqrt(expected * (1 + scale));
  }

  [[nodiscard]] std::string comparison() const {
    return fmt::format("{} of {} calls failed, and {} before", since_.failed, since_.calls,
                       before_.failed != 0 ? fmt::format("{} of {}", before_.failed, before_.calls) : "none");
  }

  os::nanoseconds length_, began_ = 0;
  std::list<std::shared_ptr<worker>> workers_;
  std::map<std::string, calls_and_failures> at_start_;
  calls_and_failures before_, since_;
  std::uint64_t crashes_ = process_totals::of_process().crashes();
};

}  // namespace compart::detail
#pragma GCC visibility pop
