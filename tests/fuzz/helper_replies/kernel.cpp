// The linker sends these calls of compart-remote.so here, so that its helper is the stand-in. With no process
// to start and no thread to wake, a run is fast and repeats exactly.

#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stand_in.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names
extern "C" {

int __wrap_posix_spawn(pid_t* started) {
  hostile::start_helper();
  // The application passes its limits on to this number, so it must be nobody else's.
  *started = getpid();
  return 0;
}

// With one core the application does not spin before it sleeps.
int __wrap_sched_getaffinity(pid_t /*process*/, std::size_t size, cpu_set_t* cores) {
  CPU_ZERO_S(size, cores);
  CPU_SET_S(0, size, cores);
  return 0;
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  switch (number) {
    case SYS_futex:
      if (static_cast<int>(b) == FUTEX_WAIT && hostile::take_turn(static_cast<hostile::word>(a))) return 0;
      break;
    case SYS_pidfd_open: return eventfd(0, EFD_CLOEXEC);
    case SYS_pidfd_send_signal: hostile::kill_helper(); return 0;
    case SYS_poll: return hostile::is_helper_running() ? 0 : 1;
    case SYS_sendmsg: return 1;
    default: break;
  }
  return syscall(number, a, b, c, d, e, f);
}
}
// NOLINTEND(bugprone-reserved-identifier)
