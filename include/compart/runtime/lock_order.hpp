#pragma once

#include <compart/os/sync.hpp>
#include <compart/runtime/postponement.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// clang-format off
// The order of all locks. A thread that holds one may take only those further down, and a fork takes them from
// the top. The dynamic loader's lock comes before `libraries`.
#define COMPART_DETAIL_LOCKS(lock)                                                               \
  lock(control_pause)      /* held while the control server's thread is stopped */               \
  lock(fork)               /* the list of steps round a fork */                                  \
  lock(control)            /* the control server's descriptors and workers */                    \
  lock(repairs)                                                                                  \
  lock(interpreter)        /* Python's own lock, which only a fork takes through this order */   \
  lock(imports)            /* redirected imports */                                              \
  lock(revival)            /* a dictionary that is made again in a new helper */                 \
  lock(libraries)          /* the tables' writers */                                             \
  lock(program)            /* what one library's helpers have loaded */                          \
  lock(sealed_copies)      /* the list of them, and their keys */                                \
  lock(follower_pages)                                                                           \
  lock(helper_descriptors)                                                                       \
  lock(helper_lines)                                                                             \
  lock(policies)                                                                                 \
  lock(programs)           /* the set of programs, and each one's present helper */              \
  lock(helpers)            /* the set of running helpers */                                      \
  lock(lockstep_queue)                                                                           \
  lock(translation)                                                                              \
  lock(constants)          /* tables that were copied out of helpers */                          \
  lock(shared_region)                                                                            \
  lock(callbacks)                                                                                \
  lock(handles)                                                                                  \
  lock(violation_hook)                                                                           \
  lock(library_shard)                                                                            \
  lock(library_region)                                                                           \
  lock(safe_heap)                                                                                \
  lock(safe_pages)                                                                               \
  lock(threads)                                                                                  \
  lock(private_memory)
// clang-format on

#define COMPART_DETAIL_LOCK_RANK(name) name,
#define COMPART_DETAIL_LOCK_NAME(name) #name,
enum class lock_rank : std::uint8_t { COMPART_DETAIL_LOCKS(COMPART_DETAIL_LOCK_RANK) };
inline constexpr const char* lock_names[] = {COMPART_DETAIL_LOCKS(COMPART_DETAIL_LOCK_NAME)};
static_assert(std::size(lock_names) <= 8 * sizeof(thread_slot::held_locks));

// Only the tests end the process for it, since the deadlock that it warns of may never come.
[[gnu::cold, gnu::noinline]] inline void note_lock_out_of_order(lock_rank wanted) {
  if (!process().checks_lock_order) return;
  os::die("the lock {} is taken while {} is held, against the order of locks.",
          lock_names[static_cast<unsigned>(wanted)],
          lock_names[31 - __builtin_clz(this_thread().held_locks)]);
}

// The application's signal handlers wait while a thread holds one.
class ordered_mutex {
 public:
  constexpr explicit ordered_mutex(lock_rank rank) : rank_{rank} {}

  [[gnu::noinline]] void lock() noexcept {
    postpone_handlers();
    thread_slot& thread = this_thread();
    const std::uint32_t bit = 1U << static_cast<unsigned>(rank_);
    if (thread.held_locks >= 2 * bit) note_lock_out_of_order(rank_);
    native_.lock();
    marked_ = bit & ~thread.held_locks;
    thread.held_locks |= bit;
  }

  [[gnu::noinline]] void unlock() noexcept {
    this_thread().held_locks &= ~marked_;
    native_.unlock();
    allow_handlers();
  }

  // It may end early.
  void wait(os::condition& change, os::nanoseconds deadline = os::never) {
    const std::uint32_t marked = marked_;
    change.wait_until(native_, deadline);
    marked_ = marked;
  }

 private:
  os::mutex native_;
  lock_rank rank_;
  std::uint32_t marked_ = 0;  // the rank's bit, unless the holder had another of that rank already
};

class ordered_recursive_mutex {
 public:
  constexpr explicit ordered_recursive_mutex(lock_rank rank) : inner_{rank} {}

  void lock() {
    const handlers_postponed whole;
    if (holder_.load(std::memory_order_relaxed) != &this_thread()) inner_.lock();
    holder_.store(&this_thread(), std::memory_order_relaxed);
    ++depth_;
  }

  void unlock() {
    if (--depth_ != 0) return;
    holder_.store(nullptr, std::memory_order_relaxed);
    inner_.unlock();
  }

 private:
  ordered_mutex inner_;
  std::atomic<const thread_slot*> holder_ = nullptr;
  unsigned depth_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
