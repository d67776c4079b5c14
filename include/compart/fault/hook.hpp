#pragma once

#include <compart/runtime/private_memory.hpp>
#include <compart/violation.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The application's function that is told of violations.
class violation_hook {
 public:
  struct closure {
    void* state;
    void (*run)(void* state, const violation&) noexcept;
    void (*destroy)(void* state);
    unsigned users;
  };

  [[nodiscard]] bool is_set() const { return current_.load(std::memory_order_relaxed) != nullptr; }

  [[gnu::cold]] void set(closure* next) {
    mutex.lock();
    closure* old = current_.exchange(next);
    mutex.unlock();
    release(old);
  }

  // A violation that the hook itself causes is not passed to it again.
  [[gnu::cold]] void tell(const violation& found) {
    if (!is_set() || this_thread().in_hook) return;
    const os::errno_keeper keeper;
    mutex.lock();
    closure* hook = current_;
    if (hook != nullptr) ++hook->users;
    mutex.unlock();
    if (hook == nullptr) return;
    this_thread().in_hook = true;
    hook->run(hook->state, found);
    this_thread().in_hook = false;
    release(hook);
  }

  ordered_mutex mutex{lock_rank::violation_hook};

 private:
  void release(closure* hook) {
    mutex.lock();
    const bool last = hook != nullptr && --hook->users == 0;
    mutex.unlock();
    if (!last) return;
    hook->destroy(hook->state);
    destroy_private(hook);
  }

  std::atomic<closure*> current_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
