#pragma once

#include <sys/wait.h>

#include <atomic>
#include <set>

#include <compart/control/client.hpp>
#include <compart/os/sync.hpp>
#include <compart/os/task.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The children that a process has forked since its control server started, and that run the same program.
class worker_list {
 public:
  void note_fork() { has_forked_ = true; }

  [[nodiscard]] std::set<pid_t> all() const {
    std::set<pid_t> found = has_forked_ ? forked_children() : std::set<pid_t>{};
    std::erase_if(found, [&](pid_t each) { return older_.contains(each) && !listens(each); });
    return found;
  }

  // Nothing if it has ended or called exec. Throws std::runtime_error.
  static std::optional<nlohmann::json> ask(pid_t worker, const control_request& asked,
                                           time_t patience_seconds) {
    // It may be starting, ending, or about to listen again after it closed every descriptor.
    const os::nanoseconds limit = os::now() + 2 * os::second;
    for (; is_forked_child(worker); os::sleep_for(2 * os::millisecond)) {
      const owned_descriptor link = connect_to_server(default_socket(worker), worker, patience_seconds);
      if (auto answer = link.is_open() ? exchange(link, asked) : std::nullopt) return answer;
      if (os::now() > limit && is_forked_child(worker)) refuse("it does not answer");
    }
    return std::nullopt;
  }

 private:
  static bool is_forked_child(pid_t process) {
    const os::task_facts facts{"/proc", process};
    return facts.parent == getpid() && facts.runs_user_code() && !facts.has_called_exec();
  }

  // Its number may have come round again.
  static bool listens(pid_t process) {
    return connect_to_server(default_socket(process), process, 1).is_open();
  }

  static std::set<pid_t> forked_children() {
    std::set<pid_t> found;
    if (siginfo_t any{}; waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0 && errno == ECHILD)
      return found;
    os::for_each_task("/proc", [&](pid_t each) {
      if (is_forked_child(each)) found.insert(each);
    });
    return found;
  }

  std::set<pid_t> older_ = forked_children();
  std::atomic<bool> has_forked_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
