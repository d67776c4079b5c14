// On a busy machine, a helper's thread is kept on its caller's core.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <thread>

#include "support/faulty.hpp"
#include "support/helpers.hpp"

namespace {

int count_of_cores(pid_t thread) {
  cpu_set_t cores;
  return sched_getaffinity(thread, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

int threads_on_one_core() {
  int count = 0;
  for (const auto& each :
       std::filesystem::directory_iterator{fmt::format("/proc/{}/task", helpers_of("faulty").back())})
    count += count_of_cores(std::stoi(each.path().filename())) == 1 ? 1 : 0;
  return count;
}

// More than there are cores, however the scheduler spreads them.
std::vector<std::jthread> busy_threads() {
  std::vector<std::jthread> all;
  while (std::ssize(all) < 2 * count_of_cores(0)) {
    all.emplace_back([](const std::stop_token& end) {
      while (!end.stop_requested()) {
      }
    });
  }
  return all;
}

void call_until_thread_is(bool on_one_core) {
  do {
    for (int turn = 0; turn < 20; ++turn) faulty_swap_errno(0);
  } while ((threads_on_one_core() != 0) != on_one_core);
}

void end_process_for(unsigned system_call) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, system_call, 0, 1),
                         BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

bool can_move_threads() {
  if (count_of_cores(0) > 1 && prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == 0) return true;
  WARN("skipped: it needs two cores, and no seccomp filter");
  return false;
}

}  // namespace

TEST_CASE("a helper's thread gets its cores back, and a library's own threads have them all", "[helper]") {
  if (!can_move_threads()) return;
  check_passed(in_child([] {
    auto others = busy_threads();
    call_until_thread_is(true);
    others.clear();
    call_until_thread_is(false);
    others = busy_threads();
    call_until_thread_is(true);
    EXPECT(faulty_visit_in_thread([](void*, const char*, std::size_t) { return threads_on_one_core(); },
                                  nullptr) == 0);
  }));
}

TEST_CASE("no thread is moved where a filter might end the process for that", "[helper]") {
  if (!can_move_threads()) return;
  check_passed(in_child([] {
    // On a busy machine the first call may already move it.
    do faulty_swap_errno(0);
    while (threads_on_one_core() != 0);
    end_process_for(SYS_sched_setaffinity);
    const auto others = busy_threads();
    for (int turn = 0; turn < 2'000; ++turn) faulty_swap_errno(0);
    EXPECT(threads_on_one_core() == 0);
  }));
}
