#pragma once

#include <linux/futex.h>
#include <sys/ucontext.h>
#include <sys/uio.h>

#include <atomic>
#include <climits>
#include <compart/arch/x86_64/signal_context.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>
#include <compart/os/task.hpp>
#include <csignal>
#include <span>

#include "wire/code_edits.hpp"
#include "x86_64/signal_frame.hpp"

// A helper uses this too, so it neither throws nor needs the C++ library.

#pragma GCC visibility push(hidden)
namespace compart::detail {

enum class activity : std::uint8_t { none, busy, asleep };

// The threads of a process that may read /proc.
struct listed_threads {
  static constexpr bool can_read_stacks = true;
  static constexpr const char* folder = "/proc/self/task";

  static bool for_each(auto visit) { return os::for_each_task(folder, visit); }
  static activity activity_of(pid_t id) {
    const os::task_facts facts{folder, id};
    return !facts.runs_user_code() ? activity::none : facts.is_asleep() ? activity::asleep : activity::busy;
  }
};

// Holds every other thread still, at a point from which it will not go on in an unsafe range. They may hold
// any lock, so nothing may allocate while this lives.
template <class Threads>
class all_threads_stopped {
 public:
  struct thread {
    enum : int { running, asked, withdrawn, parked, released };

    pid_t id;
    std::atomic<int> state;
    word instruction, stack;
    mcontext_t registers;
    os::nanoseconds parked_at;
    activity due_as;
    bool is_safe;  // parked, and checked
  };

  static constexpr std::size_t stack_depth = 64 << 10;

  // The ranges are in order, and apart.
  explicit all_threads_stopped(std::span<const address_range> unsafe) : unsafe_{unsafe} {
    if (!Threads::for_each([&](pid_t) { capacity_ += 2; })) return;
    records_ = os::map_pages(0, capacity_ * sizeof(thread), os::read_write, os::private_pages);
    if (records_.size == 0) return;
    // So that no page fault comes while threads wait.
    std::memset(records_.data(), 0, (capacity_ - spare_records) / 2 * sizeof(thread));
    set_action(nullptr, &action_of_glibc);
    if (has_handler_of_glibc()) {
      // In a sealed call the handler's first use of the thread pointer is a fault, which gives it the right
      // one.
      const kernel_action ours{on_signal, action_of_glibc.flags | SA_ONSTACK, action_of_glibc.restorer,
                               ~(word{1} << (SIGSEGV - 1))};
      set_action(&ours, nullptr);
    }
    obstacle_ = stop_all();
  }
  all_threads_stopped(const all_threads_stopped&) = delete;
  all_threads_stopped& operator=(const all_threads_stopped&) = delete;
  ~all_threads_stopped() {
    if (records_.size == 0) return;
    release_all();
    if (has_handler_of_glibc()) set_action(&action_of_glibc, nullptr);
    for (const thread& each : threads()) {
      while (each.state == thread::released) os::sleep_for(20 * os::microsecond);
    }
    // A signal that is still on its way refers to its record.
    if (std::ranges::none_of(threads(), [](const thread& each) { return each.state == thread::withdrawn; }))
      munmap(records_.data(), records_.size);
  }

  // A thread that did not stop within a second, or zero. It is this one if the others cannot be listed.
  [[nodiscard]] pid_t obstacle() const { return obstacle_; }
  [[nodiscard]] std::span<thread> threads() const {
    return {reinterpret_cast<thread*>(records_.begin), count_};
  }

  // Returns the longest that any was held.
  os::nanoseconds release_all() {
    for (thread& each : threads()) {
      int expected = thread::asked;
      each.state.compare_exchange_strong(expected, thread::withdrawn);
    }
    release_parked();
    return longest_hold_;
  }

  // As much as there is. Returns its size.
  static std::size_t read_memory(word from, std::span<std::byte> into) {
    const iovec here{into.data(), into.size()}, there{bytes_at(from), into.size()};
    return static_cast<std::size_t>(std::max<ssize_t>(process_vm_readv(gettid(), &here, 1, &there, 1, 0), 0));
  }

 private:
  struct kernel_action {
    void (*handler)(int, siginfo_t*, void*);
    word flags, restorer, mask;
  };

  static void on_signal(int signal, siginfo_t* info, void* context) {
    if (info->si_code != SI_QUEUE || info->si_pid != getpid())
      return action_of_glibc.handler(signal, info, context);
    const os::errno_keeper keeper;
    thread& own = *static_cast<thread*>(info->si_value.sival_ptr);
    own.instruction = arch::signal_context{context}.instruction();
    own.stack = arch::signal_context{context}.stack();
    own.parked_at = os::now();
    own.registers = static_cast<ucontext_t*>(context)->uc_mcontext;
    if (int expected = thread::asked; !own.state.compare_exchange_strong(expected, thread::parked)) return;
    for (unsigned seen = releases; own.state == thread::parked; seen = releases)
      syscall(SYS_futex, &releases, FUTEX_WAIT_PRIVATE, seen, nullptr);
    own.state = thread::running;
  }

  static void set_action(const kernel_action* wanted, kernel_action* previous) {
    syscall(SYS_rt_sigaction, wire::stop_signal, wanted, previous, sizeof(word));
  }

  static bool has_handler_of_glibc() {
    return reinterpret_cast<word>(action_of_glibc.handler) > reinterpret_cast<word>(SIG_IGN);
  }

  // One call for all, since the first to wake may take this thread's core.
  static void wake_released() {
    ++releases;
    syscall(SYS_futex, &releases, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  [[nodiscard]] os::nanoseconds time_held() const {
    const os::nanoseconds now = os::now();
    os::nanoseconds first = now;
    for (const thread& each : threads())
      first = each.state == thread::parked ? std::min(first, each.parked_at) : first;
    return now - first;
  }

  void release_parked() {
    longest_hold_ = std::max(longest_hold_, time_held());
    for (thread& each : threads()) {
      each.is_safe = false;
      if (each.state == thread::parked) each.state = thread::released;
    }
    wake_released();
  }

  // A thread may be slow to stop, as in a page fault. The others go on meanwhile.
  void wait_for_slow_threads(os::nanoseconds limit) {
    release_parked();
    const auto is_slow = [](const thread& each) {
      return each.state == thread::asked && Threads::activity_of(each.id) != activity::none;
    };
    do {
      os::sleep_for(100 * os::microsecond);
      if (time_held() > os::millisecond) release_parked();
    } while (std::ranges::any_of(threads(), is_slow) && os::now() < limit);
  }

  [[nodiscard]] bool is_unsafe(word address) const {
    const auto after = std::ranges::upper_bound(unsafe_, address, {}, &address_range::begin);
    return after != unsafe_.begin() && after[-1].contains(address);
  }

  static bool is_in_signal_frame(word place) {
    word segments = 0;
    read_memory(place + arch::segments_after_instruction, std::as_writable_bytes(std::span{&segments, 1}));
    return arch::are_saved_segments(segments);
  }

  // No call returns into an unsafe range, but a signal handler of its own may. Data may have such a value
  // too.
  [[nodiscard]] bool has_unsafe_return(const thread& other) const {
    word values[arch::page_size / sizeof(word)];
    for (word from = round_down(other.stack, sizeof(word));
         from < other.stack + stack_depth && !unsafe_.empty();) {
      const std::size_t size = read_memory(
          from, std::as_writable_bytes(std::span{values}).first(round_up(from + 1, arch::page_size) - from));
      if (size == 0) return false;
      for (std::size_t index = 0; index < size / sizeof(word); ++index) {
        if (is_unsafe(values[index]) && is_in_signal_frame(from + index * sizeof(word))) return true;
      }
      from += size;
    }
    return false;
  }

  // Returns whether it has yet to stop in a safe place.
  bool enlist(pid_t id) {
    auto found = std::ranges::find(threads(), id, &thread::id);
    const bool is_known = found != threads().end();
    if (id == gettid() || (is_known && found->is_safe)) return false;
    const activity found_as = Threads::activity_of(id);
    if (found_as == activity::none) return false;
    if ((!is_known && count_ == capacity_) || !has_handler_of_glibc()) return true;
    if (!is_known) ++count_;
    found->id = id;
    found->due_as = found_as;
    return true;
  }

  pid_t stop_all() {
    // It grows, since a thousand threads need longer. For one in an unsafe place, that would not help.
    os::nanoseconds patience = os::millisecond;
    // Until a look at the list finds only threads that were still before it began.
    for (const os::nanoseconds limit = os::now() + os::second;; os::sleep_for(20 * os::microsecond)) {
      pid_t obstacle = 0;
      const bool is_listed = Threads::for_each([&](pid_t id) {
        if (enlist(id)) obstacle = id;
      });
      // One that wakes may take this thread's core, and leave it to one that has not been asked yet.
      for (const activity turn : {activity::busy, activity::asleep}) {
        for (thread& each : threads()) {
          if (each.due_as == turn) advance(each);
        }
      }
      if (!is_listed) obstacle = gettid();
      if (obstacle == 0 || os::now() > limit) return obstacle;
      if (time_held() < patience) continue;
      if (!std::exchange(has_met_unsafe_thread_, false)) patience += patience / 2;
      wait_for_slow_threads(limit);
    }
  }

  void advance(thread& other) {
    other.due_as = activity::none;
    if (other.state == thread::running) {
      siginfo_t info{};
      info.si_signo = wire::stop_signal;
      info.si_code = SI_QUEUE;
      info.si_pid = getpid();
      info.si_value.sival_ptr = &other;
      other.is_safe = false;
      other.state = thread::asked;
      if (syscall(SYS_rt_tgsigqueueinfo, getpid(), other.id, wire::stop_signal, &info) != 0)
        other.state = thread::running;
    } else if (other.state == thread::parked) {
      other.is_safe =
          !is_unsafe(other.instruction) && !(Threads::can_read_stacks && has_unsafe_return(other));
      if (other.is_safe) return;
      has_met_unsafe_thread_ = true;
      other.state = thread::released;
      wake_released();
    }
  }

  static constexpr std::size_t spare_records = 1'024;
  static inline constinit kernel_action action_of_glibc{};
  static inline constinit std::atomic<unsigned> releases;
  std::span<const address_range> unsafe_;
  address_range records_;
  std::size_t count_ = 0, capacity_ = spare_records;
  pid_t obstacle_ = gettid();
  os::nanoseconds longest_hold_ = 0;
  bool has_met_unsafe_thread_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
