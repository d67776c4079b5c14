#pragma once

#include <sys/mman.h>
#include <utility>

#include <cstdint>

#include <compart/lock/stall.hpp>
#include <compart/os/memory.hpp>
#include <compart/runtime/lock_order.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The mprotect back end. Page tables serve the whole process, so threads take turns in two parties: callers,
// who need SAFE locked, and users, who need it open. Any number of one party run together. Once the other
// party waits, newcomers queue too, so neither starves.
class page_lock {
 public:
  enum party : std::uint8_t { callers, users };

  // False if the deadline passed first.
  bool enter(party side, os::nanoseconds deadline = os::never) {
    const section inside{*this};
    if (may_enter(side)) {
      ++parties_[side].active;
      this_thread().round = round_;
    } else {
      const stopwatch timing{waited_};
      if (!wait_for_turn(side, deadline)) return false;
    }
    if (side == callers && !locked_) lock_pages();
    return true;
  }

  void leave(party side) {
    const section inside{*this};
    if (stalled_ && this_thread().round != round_ && --stuck_ == 0) stalled_ = false;
    if (--parties_[side].active != 0) return;
    if (locked_) set_locked(false);
    admit(parties_[other(side)].waiting != 0 ? other(side) : side);
  }

  // For an application thread that faulted on SAFE. It has no scope to end, so it gets a slice of time.
  // False if the lock was not the cause.
  bool wait_after_fault(word address) {
    const handlers_postponed whole;
    {
      const section inside{*this};
      if (!pages_.contains(address)) return false;
      if (!locked_) {
        // Either the lock has just opened, or the fault will repeat with no lock in between.
        const bool repeated = this_thread().retried_after == times_locked_;
        this_thread().retried_after = times_locked_;
        return !repeated;
      }
    }
    enter(users);
    {
      const section inside{*this};
      open_until_ = os::now() + time_slice;
    }
    leave(users);
    return true;
  }

  // Only a user may call this, so SAFE is open.
  void cover(address_range pages) {
    const section inside{*this};
    pages_ = pages;
  }

  // Pages within SAFE that never open. Only a user may call this.
  void set_guard(address_range pages) {
    const section inside{*this};
    guard_ = pages;
  }

  // Opens the pages, whoever is inside, until lower is called.
  void lift() {
    const section inside{*this};
    if (++lifted_ == 1 && locked_) apply();
  }

  void lower() {
    const section inside{*this};
    if (--lifted_ == 0 && locked_) apply();
  }

  // Summed over all threads, for either party's turn.
  [[nodiscard]] os::nanoseconds time_waited() const { return waited_.load(std::memory_order_relaxed); }

  // The other threads are gone. The mutex is held.
  void reset_after_fork() {
    thread_slot& thread = this_thread();
    if (thread.library == inside::between) thread.library = inside::no;
    const bool calling = thread.library == inside::call;
    parties_[callers] = {.active = calling ? 1U : 0U};
    parties_[users] = {.active = !calling && thread.holds != 0 ? 1U : 0U};
    stalled_ = false;
    lifted_ = 0;
    shared_by_fork_ = true;
    if (locked_ && !calling) set_locked(false);
  }

  ordered_mutex mutex{lock_rank::safe_pages};

 private:
  static constexpr os::nanoseconds time_slice = 100 * os::microsecond;
  static constexpr os::nanoseconds patience = 2 * os::second;

  struct party_state {
    unsigned active = 0, waiting = 0;
    unsigned admissions = 0, admitted_in_round = 0;
    os::condition turn{};
  };

  class section {
   public:
    explicit section(page_lock& lock) : mutex_{lock.mutex} {
      if (this_thread().in_page_lock) {
        os::die(
            "a signal handler that could not be postponed used SAFE while its thread was locking it. "
            "The mprotect back end cannot serve it: use COMPART_BACKEND=pkey, or block that signal.");
      }
      mutex_.lock();
      this_thread().in_page_lock = true;
    }
    section(const section&) = delete;
    section& operator=(const section&) = delete;
    ~section() {
      this_thread().in_page_lock = false;
      mutex_.unlock();
    }

   private:
    ordered_mutex& mutex_;
  };

  class stopwatch {
   public:
    explicit stopwatch(std::atomic<os::nanoseconds>& total) : total_{total} {}
    stopwatch(const stopwatch&) = delete;
    stopwatch& operator=(const stopwatch&) = delete;
    ~stopwatch() { total_ += os::now() - start_; }

   private:
    std::atomic<os::nanoseconds>& total_;
    os::nanoseconds start_ = os::now();
  };

  static party other(party side) { return side == callers ? users : callers; }

  [[nodiscard]] bool may_enter(party side) const {
    const party_state& rivals = parties_[other(side)];
    return rivals.active == 0 && (rivals.waiting == 0 || stalled_);
  }

  void admit(party side) {
    party_state& state = parties_[side];
    if (state.waiting == 0) return;
    state.active += state.waiting;
    state.waiting = 0;
    ++state.admissions;
    state.admitted_in_round = round_;
    state.turn.wake_all();
  }

  [[gnu::cold, gnu::noinline]] bool wait_for_turn(party side, os::nanoseconds deadline) {
    party_state& state = parties_[side];
    const unsigned admissions = state.admissions;
    ++state.waiting;
    constexpr os::nanoseconds slice = 100 * os::millisecond;
    for (os::nanoseconds waited = 0, next_check = patience; state.admissions == admissions;) {
      const os::nanoseconds now = os::now();
      if (now >= deadline) {
        if (--state.waiting == 0 && state.active == 0) admit(other(side));
        return false;
      }
      if (waited >= next_check) {
        if (!stalled_ && parties_[other(side)].active != 0) declare_stall(side);
        next_check += patience;
      } else if (waited >= patience && this_thread().postponed_signals != 0) {
        mutex.unlock();
        run_handlers_despite_stall();
        mutex.lock();
      } else {
        mutex.wait(state.turn, std::min(now + slice, deadline));
        waited += os::running_time_since(now, slice);
      }
    }
    this_thread().round = state.admitted_in_round;
    return true;
  }

  // Someone is blocked, perhaps on a thread that queues behind us. Let the running party's newcomers pass
  // until those who are inside now have left.
  void declare_stall(party waiting) {
    stalled_ = true;
    stuck_ = parties_[other(waiting)].active;
    ++round_;
    admit(other(waiting));
    report_stall(waiting == callers);
  }

  void lock_pages() {
    while (open_until_ != 0 && !locked_) {
      const os::nanoseconds now = os::now();
      if (now < open_until_) {
        const stopwatch timing{waited_};
        mutex.wait(parties_[callers].turn, open_until_);
      } else {
        open_until_ = 0;
      }
    }
    if (locked_) return;
    // Not at the fork itself, since most children only exec.
    if (std::exchange(shared_by_fork_, false)) os::rejoin_huge_pages(pages_);
    set_locked(true);
  }

  void set_locked(bool locked) {
    locked_ = locked;
    times_locked_ += locked ? 1 : 0;
    apply();
  }

  void apply() const {
    if (pages_.size == 0) return;
    if (locked_ && lifted_ == 0) {
      os::must_protect(pages_, process().access == library_access::read ? PROT_READ : PROT_NONE);
    } else if (guard_.size == 0) {
      os::must_protect(pages_, os::read_write);
    } else {
      os::must_protect({pages_.begin, guard_.begin - pages_.begin}, os::read_write);
      os::must_protect({guard_.end(), pages_.end() - guard_.end()}, os::read_write);
    }
  }

  address_range pages_, guard_;
  party_state parties_[2];
  bool locked_ = false;
  bool stalled_ = false;
  bool shared_by_fork_ = false;
  unsigned lifted_ = 0;
  unsigned round_ = 0;  // counts stalls, to tell the stuck from those who passed them
  unsigned stuck_ = 0;
  std::uint64_t times_locked_ = 0;
  os::nanoseconds open_until_ = 0;
  std::atomic<os::nanoseconds> waited_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
