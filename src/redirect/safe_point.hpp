#pragma once

#include <compart/os/memory.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Holds every other thread still, at a point from which it will not go on in `unsafe`. They may hold any
// lock, so nothing may allocate while this lives.
class all_threads_stopped {
 public:
  // Throws std::runtime_error.
  explicit all_threads_stopped(address_range unsafe);
  all_threads_stopped(const all_threads_stopped&) = delete;
  all_threads_stopped& operator=(const all_threads_stopped&) = delete;
  ~all_threads_stopped() { release_all(); }

  struct thread;

 private:
  // Returns a thread that is in the way, or zero.
  pid_t stop_all();
  void advance(thread& other) const;
  void release_all();

  address_range unsafe_;
  thread* threads_ = nullptr;
  std::size_t count_ = 0, capacity_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
