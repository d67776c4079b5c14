#pragma once

#include <linux/capability.h>
#include <linux/futex.h>

#include <array>
#include <functional>

#include <compart/live/refusal.hpp>
#include <compart/os/task.hpp>
#include <compart/shims/library_threads.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A thread of ours in a program that may take itself to have no other.
class server_thread {
 public:
  explicit server_thread(std::function<void()> work) : work_{std::move(work)} {}

  // Throws std::runtime_error.
  void start() {
    // The application's signals are for its own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    id_ = 0;
    const int error = find_pthread_create()(&native_, nullptr, run, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) {
      refuse("cannot start the control server's thread: {}",
             error == EINVAL ? "a process that has made a PID namespace can start none. Fork first"
                             : std::generic_category().message(error));
    }
    is_running_ = true;
    count_library_thread(1);
    // compart ps finds the process by the thread's name, which only the thread can set without /proc.
    while (id_ == 0) syscall(SYS_futex, &id_, FUTEX_WAIT_PRIVATE, 0, nullptr);
  }

  // Returns once the kernel no longer counts it.
  void join() {
    if (!std::exchange(is_running_, false) || pthread_join(native_, nullptr) != 0) return;
    count_library_thread(-1);
    for (const pid_t ended = id_.exchange(0); tgkill(getpid(), ended, 0) == 0;) sched_yield();
  }

  [[nodiscard]] bool has_callers_capabilities() const { return capabilities_of(id_) == capabilities_of(0); }

  // Once the program's last thread has called pthread_exit, the C library would have ended the process.
  static void exit_if_alone() {
    int living = 0;
    const auto count = [&](pid_t each) {
      living += os::task_facts{"/proc/self/task", each}.runs_user_code() ? 1 : 0;
    };
    if (os::for_each_task("/proc/self/task", count) && living == 1) std::exit(EXIT_SUCCESS);
  }

 private:
  static void* run(void* pointer) {
    auto& self = *static_cast<server_thread*>(pointer);
    this_thread().serves_control = true;
    pthread_setname_np(pthread_self(), "compart-control");
    self.id_ = gettid();
    syscall(SYS_futex, &self.id_, FUTEX_WAKE_PRIVATE, 1);
    self.work_();
    return nullptr;
  }

  static std::array<std::uint32_t, 6> capabilities_of(pid_t thread) {
    __user_cap_header_struct whose{_LINUX_CAPABILITY_VERSION_3, thread};
    std::array<std::uint32_t, 6> sets{};
    syscall(SYS_capget, &whose, sets.data());
    return sets;
  }

  std::function<void()> work_;
  pthread_t native_{};
  std::atomic<pid_t> id_ = 0;
  bool is_running_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
