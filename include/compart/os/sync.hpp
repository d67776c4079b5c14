#pragma once

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

#include <compart/os/message.hpp>

extern "C" {
// glibc exports these but no longer declares them. Unlike pthread_cleanup_push, longjmp runs them too.
void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*) noexcept;  // NOLINT
void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int) noexcept;                      // NOLINT
}

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

using nanoseconds = std::int64_t;
inline constexpr nanoseconds microsecond = 1'000, millisecond = 1'000'000, second = 1'000'000'000;
inline constexpr nanoseconds never = INT64_MAX;

inline nanoseconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

// The time since `start`, for a step that should have taken at most `planned`. More than that has passed
// while the process was stopped, which is nobody's delay.
inline nanoseconds running_time_since(nanoseconds start, nanoseconds planned) {
  return std::min(now() - start, planned + 20 * millisecond);
}

inline timespec to_timespec(nanoseconds time) { return {time / second, time % second}; }

// A raw system call, because nanosleep() is a cancellation point.
inline void sleep_for(nanoseconds time) {
  const errno_keeper keeper;
  const timespec duration = to_timespec(time);
  syscall(SYS_nanosleep, &duration, nullptr);
}

// Not std::mutex: <mutex> and <condition_variable> would cost every user a second of compile time, and the
// child of a fork has to start afresh.
class mutex {
 public:
  void lock() { pthread_mutex_lock(&native_); }
  void unlock() { pthread_mutex_unlock(&native_); }

 private:
  friend class condition;
  pthread_mutex_t native_ = PTHREAD_MUTEX_INITIALIZER;
};

template <class Mutex>
class locked {
 public:
  explicit locked(Mutex& held) : held_{held} { held_.lock(); }
  locked(const locked&) = delete;
  locked& operator=(const locked&) = delete;
  ~locked() { held_.unlock(); }

 private:
  Mutex& held_;
};

class condition {
 public:
  void wait_until(mutex& held, nanoseconds deadline) {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const timespec time = to_timespec(deadline);
    pthread_cond_clockwait(&native_, &held.native_, CLOCK_MONOTONIC, &time);
    pthread_setcancelstate(cancellation, nullptr);
  }

  void wake_all() { pthread_cond_broadcast(&native_); }

 private:
  pthread_cond_t native_ = PTHREAD_COND_INITIALIZER;
};

// Runs a memory barrier on every thread, so that those threads need none of their own.
inline bool fence_all_threads() {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
         syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

// Runs a function if longjmp leaves the enclosing frame, which would skip destructors. Thread cancellation
// runs it too. glibc goes by its address, so its owner must be no_sanitize_address, or it may not be on the
// stack.
class on_longjmp {
 public:
  on_longjmp(void (*function)(void*), void* argument) { _pthread_cleanup_push(&buffer_, function, argument); }
  on_longjmp(const on_longjmp&) = delete;
  on_longjmp& operator=(const on_longjmp&) = delete;
  ~on_longjmp() { _pthread_cleanup_pop(&buffer_, 0); }

  // glibc keeps one list for a thread, last in, first out. These mend it where frames do not end in that
  // order.
  void make_first() {
    _pthread_cleanup_buffer before{nullptr, nullptr, 0, &buffer_};
    _pthread_cleanup_pop(&before, 0);
  }
  void set_next(on_longjmp* next) { buffer_.__prev = next != nullptr ? &next->buffer_ : nullptr; }

 private:
  _pthread_cleanup_buffer buffer_;
};

}  // namespace compart::detail::os
#pragma GCC visibility pop
