#include <fmt/format.h>

#include <compart/compart.hpp>
#include <cstdio>

#include "paired.hpp"

std::string bench::time_text(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.1f} ns", seconds * 1e9);
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

namespace {

using bench::time_text;

class ratio_table : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*unused*/) override {
    fmt::print("{:<46} {:>7} {:>15} {:>7} {:>10} {:>10}\n", "case", "ratio", "quartiles", "at most", "time",
               "baseline");
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const auto figure = [&](const char* name) { return run.counters.at(name).value; };
      const bool has_target = figure("target") != bench::no_target;
      fmt::print("{:<46} {:>7.4f} {:>7.4f}-{:<7.4f} {:>7} {:>10} {:>10} {}{}\n", run.run_name.function_name,
                 figure("ratio"), figure("low"), figure("high"),
                 has_target ? fmt::format("{:.2f}", figure("target")) : "", time_text(figure("subject")),
                 time_text(figure("baseline")),
                 has_target && figure("ratio") > figure("target") ? "MISSED " : "", run.report_label);
      (void)std::fflush(stdout);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  const bench::setup now{
      compart::backend_name() == "pkey",
      compart::detail::process().access == compart::detail::library_access::read,
      compart::detail::process().defaults.on_violation == compart::detail::violation_mode::fail,
      compart::backend_name() == "process",
      compart::backend_name() == "sealed",
      CPU_COUNT(&cores) == 1};
  fmt::print("\n{}{}{}{}\n", compart::backend_name(), now.reads_allowed ? ", COMPART_ACCESS=read" : "",
             now.calls_fail ? ", COMPART_ON_VIOLATION=fail" : "", now.one_core ? ", on one core" : "");
  bench::add_stream_cases(now);
  if (now.helpers) {
    bench::add_helper_cases(now);
  } else if (now.sealed) {
    bench::add_sealed_cases();
  } else {
    bench::add_gate_cases(now);
    bench::add_recovery_cases(now);
    bench::add_thread_cases(now);
    bench::add_repair_cases(now);
  }
  if (!now.calls_fail) {
    bench::add_heap_cases(now);
    bench::add_compile_cases(now);
  }
  ratio_table table;
  benchmark::RunSpecifiedBenchmarks(&table);
}
