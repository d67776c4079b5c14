// What a call to a helper process costs, and what a new helper does.

#include <sys/socket.h>
#include <sys/wait.h>

#include <compart/zlib.hpp>
#include <compart/zstd.hpp>

#include "paired.hpp"

namespace bench {
namespace {

pid_t zlib_helper() {
  zlibCompileFlags();
  return compart::words::library_zlib::compart_home.load()->remote->helper_process(0);
}

// A child that answers each byte, as the simplest sandbox would.
class echo {
 public:
  echo() {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends_) != 0) throw std::runtime_error{"socketpair failed"};
    child_ = fork();
    close(ends_[child_ == 0 ? 0 : 1]);
    for (char byte = 0; child_ == 0;) {
      if (read(ends_[1], &byte, 1) != 1 || write(ends_[1], &byte, 1) != 1) _exit(0);
    }
  }
  echo(const echo&) = delete;
  echo& operator=(const echo&) = delete;
  ~echo() {
    close(ends_[0]);
    waitpid(child_, nullptr, 0);
  }

  void round_trip() const {
    if (char byte = 0; write(ends_[0], &byte, 1) != 1 || read(ends_[0], &byte, 1) != 1)
      throw std::runtime_error{"no echo"};
  }

 private:
  int ends_[2] = {};
  pid_t child_;
};

double time_empty_call(int calls) {
  const auto call = [] { benchmark::DoNotOptimize(zlibCompileFlags()); };
  seconds_each(calls / 10, call);
  return seconds_each(calls, call);
}

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace

double mean_on_two_cores(const std::function<double()>& time) {
  cpu_set_t allowed, one;
  sched_getaffinity(0, sizeof allowed, &allowed);
  double sum = 0;
  int turns = 0;
  for (std::size_t core = 0; core < CPU_SETSIZE && turns < 2; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    // A helper that starts now must not inherit the one core.
    zlib_helper();
    ZSTD_versionNumber();
    sched_setaffinity(0, sizeof one, &one);
    usleep(1'000);
    sum += time();
    ++turns;
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
  return sum / turns;
}

double cpu_seconds_with_helper(const std::function<void()>& work) {
  clockid_t helper{};
  clock_getcpuclockid(zlib_helper(), &helper);
  const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID) + seconds_on(helper);
  work();
  // So that its spinning after the last call is counted.
  usleep(2'000);
  return seconds_on(CLOCK_PROCESS_CPUTIME_ID) + seconds_on(helper) - before;
}

void add_helper_cases(setup now) {
  add("empty call / socket pair round trip", 200, [=](benchmark::State& state) {
    const echo other;
    compare(
        state, now.one_core ? no_target : 0.1, [] { return time_empty_call(1'000); },
        [&] { return seconds_each(100, [&] { other.round_trip(); }); });
  });
  add("kill a helper and call the next / fork", 100, [](benchmark::State& state) {
    const auto restart = [] {
      const pid_t helper = zlib_helper();
      return seconds([&] {
        kill(helper, SIGKILL);
        for (siginfo_t status{}; waitid(P_PID, static_cast<id_t>(helper), &status, WEXITED | WNOWAIT) != 0;) {
        }
        benchmark::DoNotOptimize(zlibCompileFlags());
      });
    };
    compare(state, no_target, restart, [] { return seconds([] { echo{}.round_trip(); }); });
    allow_time(state, 10e-3);
  });
}

}  // namespace bench
