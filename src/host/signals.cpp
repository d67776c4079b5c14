#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "host.hpp"

namespace compart::detail::host {
namespace {

constexpr std::size_t signal_stack_size = std::size_t{64} << 10;
thread_local bool is_dying = false;

[[noreturn]] void end() {
  if (worker::current != nullptr) worker::current->announce_death();
  _exit(EXIT_FAILURE);
}

// The first thread to fail speaks for all. If it fails again meanwhile, what it has said will do.
wire::last_words& claim_last_words() {
  if (std::exchange(is_dying, true)) end();
  if (shared->ending.is_claimed.exchange(1) != 0) {
    for (;;) os::sleep_for(os::second);
  }
  return shared->ending;
}

bool is_from_outside(const siginfo_t& info) { return info.si_code <= 0 && info.si_pid != getpid(); }

void on_crash(int signal, siginfo_t* info, void* context) {
  if (is_from_outside(*info)) return;
  if (shared->is_checked && signal == SIGSEGV &&
      admit_first_write(reinterpret_cast<word>(info->si_addr), arch::signal_context{context}))
    return;
  wire::last_words& ending = claim_last_words();
  ending.signal = signal;
  ending.code = info->si_code;
  ending.address = reinterpret_cast<word>(info->si_addr);
  ending.access = static_cast<std::uint8_t>(arch::signal_context{context}.faulting_access());
  ending.is_stack_overflow =
      worker::current != nullptr && worker::current->has_overflowed_stack(ending.address) ? 1 : 0;
  write_backtrace(ending.text);
  end();
}

word make_allowed_call(wire::message question) {
  const wire::message asked = question;
  const word answer = worker::current != nullptr && worker::current->is_in_call()
                          ? worker::current->ask(question)
                          : wire::own_attempt;
  if (answer >> 32 != wire::own_attempt >> 32) return answer;
  const word* given = asked.values;
  const bool opens = asked.subject == SYS_openat;
  const auto lent = static_cast<int>(answer), folder = lent != 0 ? lent
                                                       : opens   ? static_cast<int>(given[0])
                                                                 : AT_FDCWD;
  const long result = opens ? syscall(SYS_openat, folder, given[1], given[2], given[3], 0L, wire::own_attempt)
                            : syscall(SYS_unlinkat, folder, given[0], 0L, 0L, 0L, wire::own_attempt);
  const int error = errno;
  if (lent != 0) close(lent);
  return static_cast<word>(result >= 0 ? result : -error);
}

// The application makes the call on the library's behalf, or calls it a violation.
void on_forbidden_call(int /*signal*/, siginfo_t* info, void* native) {
  if (is_from_outside(*info)) return;
  const int kept_error = errno;
  const arch::signal_context context{native};
  if (shared->is_checked && make_call_with_copy(*info, context)) {
    errno = kept_error;
    return;
  }
  wire::message question{wire::verb::system_call, 6, 0, static_cast<word>(info->si_syscall), 0, {}};
  for (std::size_t index = 0; index < question.count; ++index)
    question.values[index] = context.system_call_argument(index);
  // glibc's fstat, in a form that the policy cannot tell from looking up a path.
  if (info->si_syscall == SYS_newfstatat && (question.values[3] & AT_EMPTY_PATH) != 0) {
    context.set_system_call_result(
        static_cast<word>(syscall(SYS_fstat, question.values[0], question.values[2]) == 0 ? 0 : -errno));
  } else if (info->si_syscall == SYS_tgkill && question.values[0] == static_cast<word>(getpid()) &&
             question.values[2] == SIGABRT) {
    on_crash(SIGABRT, info, native);
  } else if (shared->files.allow(question.subject)) {
    context.set_system_call_result(make_allowed_call(question));
  } else if (worker::current != nullptr) {
    context.set_system_call_result(worker::current->ask(question));
  } else {
    give_up("it made a forbidden system call");
  }
  errno = kept_error;
}

void on_failed_write(int signal, siginfo_t* info, void* /*context*/) {
  if (!is_from_outside(*info) && worker::current != nullptr) worker::current->note_signal(signal);
}

}  // namespace

void give_up(const char* reason, int error) {
  if (shared == nullptr) _exit(EXIT_FAILURE);
  char(&text)[sizeof shared->ending.text] = claim_last_words().text;
  (void)std::snprintf(text, sizeof text, error != 0 ? "%s (%s)" : "%s", reason, strerrorname_np(error));
  end();
}

void end_with_finding() {
  claim_last_words().is_finding = 1;
  end();
}

// A service manager signals every process of a unit, and the application may go on to finish its work. So a
// helper ends only with the application, or by SIGKILL.
void handle_signals() {
  for (int signal = 1; signal < NSIG; ++signal)
    (void)std::signal(signal, signal == SIGCHLD ? SIG_DFL : SIG_IGN);
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
  action.sa_sigaction = on_forbidden_call;
  sigaction(SIGSYS, &action, nullptr);
  action.sa_flags |= SA_ONSTACK;
  action.sa_sigaction = on_crash;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT})
    sigaction(signal, &action, nullptr);
  action.sa_sigaction = on_failed_write;
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaction(signal, &action, nullptr);
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void*) {};
  const sigset_t none = action.sa_mask;
  // A thread is stopped where the library was, and not in this handler. sigaddset refuses that signal.
  action.sa_mask.__val[0] = word{1} << (wire::stop_signal - 1);
  sigaction(wire::interrupt_signal, &action, nullptr);
  // It was started with all of them blocked.
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void release_signal_stack() {
  const stack_t none{nullptr, SS_DISABLE, 0};
  if (stack_t had{}; sigaltstack(&none, &had) == 0 && had.ss_sp != nullptr) munmap(had.ss_sp, had.ss_size);
}

void prepare_thread_for_signals() {
  const stack_t stack{
      mmap(nullptr, signal_stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0,
      signal_stack_size};
  if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, nullptr);
}

}  // namespace compart::detail::host
