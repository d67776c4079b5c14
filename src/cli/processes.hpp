#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

// Other processes, as /proc shows them.

namespace compart::cli {

struct process_facts {
  // Nothing if it is gone.
  static std::optional<process_facts> of(pid_t process);

  pid_t id = 0, parent = 0;
  pid_t own_id = 0;  // in its own PID namespace
  uid_t user = 0;
  bool is_stopped = false;
  bool is_fork = false;  // it has not called exec since
  std::vector<std::string> command;
};

// Those that have a control server's thread, by their PIDs.
std::vector<process_facts> processes_with_control_thread();

// Where its control server listens, as the process itself names that.
std::string socket_of(const process_facts& process);

}  // namespace compart::cli
