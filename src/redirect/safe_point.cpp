#include "safe_point.hpp"

#include <linux/futex.h>
#include <sys/uio.h>

#include <atomic>
#include <compart/live/refusal.hpp>
#include <compart/os/sync.hpp>
#include <compart/os/task.hpp>
#include <csignal>
#include <span>
#include <vector>

namespace compart::detail {

struct all_threads_stopped::thread {
  enum : int { running, asked, withdrawn, parked, released };

  pid_t id = 0;
  std::atomic<int> state = running;
  word instruction = 0, stack = 0;
  bool is_safe = false;  // parked, and checked
};

namespace {

using thread = all_threads_stopped::thread;

// glibc keeps this signal for setuid, so it lets no program block it. Its handler ignores one that was
// queued.
constexpr int stop_signal = 33;
constexpr const char* own_threads = "/proc/self/task";

struct kernel_action {
  void (*handler)(int, siginfo_t*, void*);
  word flags, restorer, mask;
};

constinit kernel_action action_of_glibc{};

void on_stop_signal(int signal, siginfo_t* info, void* context) {
  if (info->si_code != SI_QUEUE || info->si_pid != getpid())
    return action_of_glibc.handler(signal, info, context);
  const os::errno_keeper keeper;
  thread& own = *static_cast<thread*>(info->si_value.sival_ptr);
  own.instruction = arch::signal_context{context}.instruction();
  own.stack = arch::signal_context{context}.stack();
  if (int expected = thread::asked; !own.state.compare_exchange_strong(expected, thread::parked)) return;
  while (own.state == thread::parked)
    syscall(SYS_futex, &own.state, FUTEX_WAIT_PRIVATE, thread::parked, nullptr);
  own.state = thread::running;
}

void set_action(const kernel_action* wanted, kernel_action* previous) {
  syscall(SYS_rt_sigaction, stop_signal, wanted, previous, sizeof(word));
}

bool has_handler_of_glibc() {
  return reinterpret_cast<word>(action_of_glibc.handler) > reinterpret_cast<word>(SIG_IGN);
}

void release(thread& other) {
  other.state = thread::released;
  syscall(SYS_futex, &other.state, FUTEX_WAKE_PRIVATE, 1);
}

// If it was in a signal handler of its own, the place that it will return to is on its stack.
bool has_on_stack(const thread& other, address_range wanted) {
  constexpr std::size_t depth = 64 << 10;
  word values[arch::page_size / sizeof(word)];
  for (word from = round_down(other.stack, sizeof(word)); from < other.stack + depth;) {
    const std::size_t size = round_up(from + 1, arch::page_size) - from;
    const iovec here{values, size}, there{bytes_at(from), size};
    if (process_vm_readv(gettid(), &here, 1, &there, 1, 0) < 0) return false;
    if (std::any_of(values, values + size / sizeof(word), [&](word each) { return wanted.contains(each); }))
      return true;
    from += size;
  }
  return false;
}

}  // namespace

all_threads_stopped::all_threads_stopped(address_range unsafe) : unsafe_{unsafe}, capacity_{1'024} {
  if (!os::for_each_task(own_threads, [&](pid_t) { capacity_ += 2; }))
    refuse("the threads cannot be listed: {}", last_error());
  threads_ = new thread[capacity_];
  set_action(nullptr, &action_of_glibc);
  if (has_handler_of_glibc()) {
    // In a sealed call the handler's first use of the thread pointer is a fault, which gives it the right
    // one.
    const kernel_action ours{on_stop_signal, action_of_glibc.flags | SA_ONSTACK, action_of_glibc.restorer,
                             ~(word{1} << (SIGSEGV - 1))};
    set_action(&ours, nullptr);
  }
  const pid_t obstacle = stop_all();
  if (obstacle == 0) return;
  release_all();
  refuse("thread {} did not stop at a safe point within 1 s", obstacle);
}

pid_t all_threads_stopped::stop_all() {
  // Until a look at the list finds only threads that were still before it began.
  for (const os::nanoseconds limit = os::now() + os::second;; os::sleep_for(20 * os::microsecond)) {
    pid_t obstacle = 0;
    const bool is_listed = os::for_each_task(own_threads, [&](pid_t id) {
      thread* found =
          std::find_if(threads_, threads_ + count_, [&](const thread& each) { return each.id == id; });
      if (id == gettid() || (found != threads_ + count_ && found->is_safe)) return;
      if (!os::task_facts{own_threads, id}.runs_user_code()) return;
      obstacle = id;
      if (found == threads_ + capacity_ || !has_handler_of_glibc()) return;
      if (found == threads_ + count_) threads_[count_++].id = id;
      advance(*found);
    });
    if (!is_listed) obstacle = gettid();
    if (obstacle == 0 || os::now() > limit) return obstacle;
  }
}

void all_threads_stopped::advance(thread& other) const {
  if (other.state == thread::running) {
    siginfo_t info{};
    info.si_signo = stop_signal;
    info.si_code = SI_QUEUE;
    info.si_pid = getpid();
    info.si_value.sival_ptr = &other;
    other.is_safe = false;
    other.state = thread::asked;
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), other.id, stop_signal, &info) != 0)
      other.state = thread::running;
  } else if (other.state == thread::parked) {
    other.is_safe = !unsafe_.contains(other.instruction) && !has_on_stack(other, unsafe_);
    if (!other.is_safe) release(other);
  }
}

void all_threads_stopped::release_all() {
  if (has_handler_of_glibc()) set_action(&action_of_glibc, nullptr);
  const std::span listed{threads_, count_};
  for (thread& each : listed) {
    if (int expected = thread::asked;
        !each.state.compare_exchange_strong(expected, thread::withdrawn) && expected == thread::parked)
      release(each);
  }
  for (const thread& each : listed) {
    while (each.state == thread::released) os::sleep_for(20 * os::microsecond);
  }
  // A signal that is still on its way refers to its record.
  static auto& kept = *new std::vector<thread*>;
  if (std::ranges::any_of(listed, [](const thread& each) { return each.state == thread::withdrawn; })) {
    kept.push_back(threads_);
  } else {
    delete[] threads_;
  }
}

}  // namespace compart::detail
