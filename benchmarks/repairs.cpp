// What patches and the control server cost.

#include <compart/control.hpp>
#include <compart/zlib.hpp>

#include "cli/subprocess.hpp"
#include "paired.hpp"

namespace bench {
namespace {

namespace detail = compart::detail;

constexpr char native_patch[] = BUILD_DIR "/benchmarks/pass_through.so";

double time_call(int calls = 20'000) {
  auto* function = adler32;
  make_opaque(function);
  const Bytef byte = 1;
  const auto call = [&] { benchmark::DoNotOptimize(function(1, &byte, 1)); };
  seconds_each(calls / 10, call);
  return seconds_each(calls, call);
}

double time_patched(const detail::repair_order& order, int calls) {
  detail::repair_set::of_process().apply(order);
  const double time = time_call(calls);
  detail::repair_set::of_process().revert(order.name);
  return time;
}

double time_command(const std::vector<std::string>& words) {
  return seconds([&] {
    if (const auto end = compart::cli::run_to_end(words, {}); end.exit_code != 0)
      throw std::runtime_error{end.output};
  });
}

}  // namespace

void add_repair_cases(setup now) {
  if (now.reads_allowed || now.calls_fail) return;
  const int calls = now.keys ? 20'000 : 200;
  add("native pass-through patch / no patch", 300, [=](benchmark::State& state) {
    const detail::repair_order order{.name = "bench",
                                     .bytes = detail::read_file(native_patch, detail::largest_patch)};
    compare(
        state, no_target, [&] { return time_patched(order, calls); }, [&] { return time_call(calls); });
    if (now.keys) allow_time(state, state.counters["baseline"] + 5e-9);
  });
  add("Python pass-through patch / no patch", 100, [=](benchmark::State& state) {
    const detail::repair_order order{
        detail::repair_order::file_type::python, "bench",
        "import compart\n@compart.patch\ndef adler32(next, *given):\n    return next(*given)\n"};
    compare(
        state, no_target, [&] { return time_patched(order, 500); }, [&] { return time_call(calls); });
  });
  add("call with an idle control server / without", 300, [=](benchmark::State& state) {
    const auto with_server = [&] {
      const compart::control_server control;
      return time_call(calls);
    };
    compare(state, 1.01, with_server, [&] { return time_call(calls); });
  });
  add("compart apply / /bin/true", 50, [](benchmark::State& state) {
    const compart::control_server control;
    const auto apply = [] {
      const double time =
          time_command({BUILD_DIR "/bin/compart", "apply", std::to_string(getpid()), native_patch});
      detail::repair_set::of_process().revert("pass_through");
      return time;
    };
    compare(state, no_target, apply, [] { return time_command({"/bin/true"}); });
    allow_time(state, 20e-3);
  });
}

}  // namespace bench
