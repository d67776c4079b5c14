// A call that is not on the list goes to a watcher process, which names it once and then fails it or lets it
// through. The kernel's own log would not do: a container cannot read it.

#include "system_calls.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <syslog.h>

#include <atomic>
#include <compart/live/refusal.hpp>
#include <compart/os/sync.hpp>
#include <csignal>
#include <memory>
#include <sstream>
#include <vector>

#include "wire/filter.hpp"

namespace compart::cli {
namespace {

using detail::last_error;
using detail::refuse;
namespace os = detail::os;

// Without these a program could neither end nor leave a signal handler.
constexpr int always_allowed[] = {SYS_exit, SYS_exit_group, SYS_rt_sigreturn, SYS_restart_syscall};

// A logged run may well not show these of compart's own: two for a signal that has to wait, and one for a
// helper's memory to grow.
constexpr int made_now_and_then[] = {SYS_rt_tgsigqueueinfo, SYS_gettid, SYS_mremap};

std::vector<sock_filter> compile(const std::set<int>& allowed) {
  const std::unique_ptr<void, void (*)(void*)> rules{seccomp_init(SCMP_ACT_NOTIFY), seccomp_release};
  if (rules == nullptr) refuse("this kernel cannot pass system calls to a watcher");
  seccomp_attr_set(rules.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
  for (const int each : allowed) {
    if (seccomp_rule_add(rules.get(), SCMP_ACT_ALLOW, each, 0) != 0)
      refuse("libseccomp refused system call {}", each);
  }
  return detail::compile_filter(rules.get());
}

std::string name_of_call(int number) {
  const std::unique_ptr<char, void (*)(void*)> name{
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), std::free};
  return name != nullptr ? name.get() : std::to_string(number);
}

class watcher {
 public:
  watcher(int calls, int program_handle, bool log_only)
      : calls_{calls}, program_handle_{program_handle}, log_only_{log_only} {}

  // Until no process is left under the policy.
  void serve() {
    for (;;) {
      pollfd watched[] = {{calls_, POLLIN, 0}, {program_handle_, POLLIN, 0}};
      poll(watched, 2, -1);
      // Whoever reads the program's standard error waits for it to be closed, so a daemon's calls go to the
      // system's log.
      if (watched[1].revents != 0) {
        close(std::exchange(program_handle_, -1));
        close(STDERR_FILENO);
      }
      if ((watched[0].revents & POLLIN) != 0) {
        answer_call();
      } else if (watched[0].revents != 0) {
        return;
      }
    }
  }

 private:
  void answer_call() {
    seccomp_notif call{};
    if (ioctl(calls_, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
    if (named_.insert(call.data.nr).second) log(call);
    seccomp_notif_resp answer{call.id, 0, log_only_ ? 0 : -EPERM,
                              log_only_ ? static_cast<__u32>(SECCOMP_USER_NOTIF_FLAG_CONTINUE) : 0};
    ioctl(calls_, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }

  void log(const seccomp_notif& call) const {
    const std::string text =
        fmt::format("system call {} is not on the list, and {} (first in process {})",
                    name_of_call(call.data.nr), log_only_ ? "would fail" : "fails", call.pid);
    if (program_handle_ >= 0) return os::say("{}", text);
    syslog(LOG_WARNING, "%s", text.c_str());
  }

  int calls_;
  int program_handle_;
  bool log_only_;
  std::set<int> named_;
};

// The watcher shares the table of descriptors until it has the one for the calls, since sending it would be a
// call too.
[[noreturn]] void become_watcher(const std::atomic<int>& published, int program_handle, bool log_only) {
  setsid();
  prctl(PR_SET_NAME, "compart-policy");
  // It has to outlast a program that handles the SIGTERM which its whole unit gets.
  for (int signal = 1; signal < NSIG; ++signal) (void)std::signal(signal, SIG_IGN);
  pollfd ended{program_handle, POLLIN, 0};
  while (published < 0 && poll(&ended, 1, 1) <= 0) {
  }
  if (published < 0 || close_range(~0U, ~0U, CLOSE_RANGE_UNSHARE) != 0) _exit(EXIT_FAILURE);
  const int calls = fcntl(published, F_DUPFD, STDERR_FILENO + 1),
            handle = fcntl(program_handle, F_DUPFD, STDERR_FILENO + 1);
  const int last = std::max(calls, handle);
  for (int each = 0; each < last; ++each) {
    if (each != STDERR_FILENO && each != calls && each != handle) close(each);
  }
  closefrom(last + 1);
  if (chdir("/") == 0) watcher{calls, handle, log_only}.serve();
  _exit(EXIT_SUCCESS);
}

}  // namespace

std::set<int> read_policy(const std::string& path) {
  std::string text = detail::read_file(path, 64 << 10);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::set<int> allowed{std::begin(always_allowed), std::end(always_allowed)};
  std::istringstream lines{text};
  int line_number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++line_number;
    for (std::size_t comment = 0; (comment = line.find('#')) != std::string::npos;)
      line.erase(comment, line.find('\r', comment) - comment);
    std::ranges::replace(line, ',', ' ');
    std::istringstream names{line};
    for (std::string name; names >> name;) {
      const int number = seccomp_syscall_resolve_name(name.c_str());
      if (number == __NR_SCMP_ERROR || name.find('\0') != std::string::npos)
        refuse("line {} of {:?}: {:?} is not a system call. Give names such as openat, in UTF-8", line_number,
               path, name.substr(0, 100));
      // Those of other CPUs are negative.
      if (number >= 0) allowed.insert(number);
    }
  }
  return allowed;
}

void enforce(const std::set<int>& allowed, bool log_only) {
  if (!log_only && !allowed.contains(SYS_execve))
    refuse("the list lacks execve, so the program could not start. --log-only names all that it needs");
  for (const int each : made_now_and_then) {
    if (log_only && !allowed.contains(each))
      os::say("system call {} is not on the list, and would fail (compart makes it now and then)",
              name_of_call(each));
  }
  // Freeing it could take a system call.
  static const std::vector<sock_filter> program = compile(allowed);
  void* shared = mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int handle = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
  if (shared == MAP_FAILED || handle < 0) refuse("cannot start the policy's watcher: {}", last_error());
  auto& published = *new (shared) std::atomic<int>{-1};

  // A grandchild, so that the program does not find it among its own.
  const auto fork_sharing_descriptors = [](int signal) {
    return static_cast<pid_t>(syscall(SYS_clone, CLONE_FILES | signal, 0, 0, 0, 0));
  };
  const pid_t child = fork_sharing_descriptors(0);
  if (child == 0) {
    const pid_t grandchild = fork_sharing_descriptors(SIGCHLD);
    if (grandchild == 0) become_watcher(published, handle, log_only);
    _exit(grandchild > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  if (int status = 0; child < 0 || waitpid(child, &status, __WALL) != child || status != 0)
    refuse("cannot start the policy's watcher: no more processes can be made");

  const sock_fprog filter{static_cast<unsigned short>(program.size()),
                          const_cast<sock_filter*>(program.data())};
  const long calls =
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
          ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter)
          : -1;
  if (calls < 0)
    refuse("the kernel refused the policy: {}",
           errno == EBUSY ? "this process has one with a watcher already" : last_error());
  published = static_cast<int>(calls);
}

}  // namespace compart::cli
