#pragma once

// A case is timed against its baseline in short alternating turns, so that both see the same machine. Its
// figure is the median of the ratios of those pairs.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

// Hides a value from the optimiser. GCC 12 can drop the store to a variable that goes through DoNotOptimize,
// whose constraint is "+m,r", so that is only for results.
template <class Value>
void make_opaque(Value& value) {
  asm volatile("" : "+r"(value) : : "memory");
}

template <class Work>
double seconds(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

template <class Work>
double seconds_each(int count, Work&& work) {
  return seconds([&] {
           for (int round = 0; round < count; ++round) work();
         }) /
         count;
}

inline double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size() - 1))];
}

// Both functions return a time in seconds.
template <class Subject, class Baseline>
void compare(benchmark::State& state, double target, Subject subject, Baseline baseline) {
  std::vector<double> ratios, subjects, baselines;
  for ([[maybe_unused]] auto turn : state) {
    if (ratios.size() % 2 == 0) baselines.push_back(baseline());
    subjects.push_back(subject());
    if (ratios.size() % 2 != 0) baselines.push_back(baseline());
    ratios.push_back(subjects.back() / baselines.back());
  }
  state.counters = {{"target", target},
                    {"ratio", quantile(ratios, 0.5)},
                    {"low", quantile(ratios, 0.25)},
                    {"high", quantile(ratios, 0.75)},
                    {"subject", quantile(subjects, 0.5)},
                    {"baseline", quantile(baselines, 0.5)}};
}

// For a target that is a time, not a ratio.
inline void allow_time(benchmark::State& state, double most) {
  state.counters["target"] = most / state.counters["baseline"];
}

// For a case that is given for information.
inline constexpr double no_target = 0;

template <class Case>
void add(const std::string& name, int pairs, Case run) {
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(pairs);
}

// What this process runs under. Each file adds the cases that apply to it.
struct setup {
  bool keys;
  bool reads_allowed;
  bool calls_fail;
  bool helpers;
  bool sealed;
  bool one_core;
};

void add_gate_cases(setup now);
void add_helper_cases(setup now);
void add_sealed_cases();
void add_heap_cases(setup now);
void add_stream_cases(setup now);
void add_compile_cases(setup now);
void add_recovery_cases(setup now);
void add_repair_cases(setup now);
void add_thread_cases(setup now);

// The cores of a virtual machine differ in speed, and a helper does its work on the other one.
double mean_on_two_cores(const std::function<double()>& time);
double cpu_seconds_with_helper(const std::function<void()>& work);

std::string time_text(double seconds);

}  // namespace bench
