// What a call costs while other threads make calls too.

#include <fmt/format.h>

#include <compart/zlib.hpp>
#include <latch>
#include <thread>

#include "paired.hpp"

namespace bench {
namespace {

// Each thread takes samples until every one of them has enough, so all samples see the full load.
template <class Sample>
std::vector<double> samples_from(unsigned count, std::size_t each, Sample sample) {
  std::vector<std::vector<double>> taken(count);
  std::latch ready{count};
  std::atomic<unsigned> unfinished = count;
  {
    std::vector<std::jthread> threads;
    for (std::vector<double>& result : taken) {
      threads.emplace_back([&] {
        std::vector<double> own;
        sample();
        ready.arrive_and_wait();
        while (unfinished != 0) {
          own.push_back(sample());
          if (own.size() == each) --unfinished;
        }
        result = std::move(own);
      });
    }
  }
  std::vector<double> all;
  for (const std::vector<double>& own : taken) all.insert(all.end(), own.begin(), own.end());
  return all;
}

// One call is too short for the clock, so a sample is the mean of 100.
double time_gate() {
  const Bytef byte = 1;
  return seconds_each(100, [&] { benchmark::DoNotOptimize(adler32(1, &byte, 1)); });
}

double time_mixed_round() {
  return seconds([] {
    const compart::safe_vector<Bytef> data(1024, 1);
    if (adler32(0, data.data(), 1024) % 65536 != 1024) throw std::logic_error{"wrong result"};
  });
}

void add_case(const std::string& name, int pairs, double target, unsigned count, std::size_t each,
              double (*sample)()) {
  add(fmt::format("{}, {} threads / 1", name, count), pairs, [=](benchmark::State& state) {
    std::vector<double> tails, lone_tails;
    const auto median = [&](unsigned threads, std::vector<double>& tail) {
      const std::vector<double> all = samples_from(threads, each, sample);
      tail.push_back(quantile(all, 0.99));
      return quantile(all, 0.5);
    };
    compare(
        state, target, [&] { return median(count, tails); }, [&] { return median(1, lone_tails); });
    state.SetLabel(
        fmt::format("p99 {} and {}", time_text(quantile(tails, 0.5)), time_text(quantile(lone_tails, 0.5))));
  });
}

}  // namespace

void add_thread_cases(setup now) {
  if (now.reads_allowed || now.calls_fail) return;
  if (now.keys) add_case("adler32 of 1 byte", 40, 1.10, 2, 5'000, time_gate);
  for (const unsigned count : {2U, 8U, 64U})
    add_case("SAFE work and a call", 7, no_target, count, 1'000, time_mixed_round);
}

}  // namespace bench
