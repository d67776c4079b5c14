#pragma once

#include <compart/runtime/key.hpp>
#include <compart/runtime/lock_order.hpp>
#include <compart/runtime/private_memory.hpp>

// All that compart does round a fork, in the order of the locks. Handlers of pthread_atfork would run in the
// order in which the plug-ins happened to be loaded.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// `before` takes locks of this rank, or from this rank on up to the next steps'. The other two release them.
struct fork_steps {
  lock_rank rank;
  void (*before)();
  void (*in_parent)();
  void (*in_child)();
};

class fork_sequence {
 public:
  // The steps' module must stay loaded.
  [[gnu::cold, gnu::noinline]] void add(const fork_steps& steps) {
    const key_opened open;
    // A fork that is under way cannot have passed a lock that this thread holds, and so will find the steps.
    const bool waits_for_fork = this_thread().held_locks == 0;
    if (waits_for_fork) mutex_.lock();
    auto* added = make_private<entry>();
    std::atomic<entry*>& first = by_rank_[static_cast<std::size_t>(steps.rank)];
    *added = {steps, first, nullptr};
    while (!first.compare_exchange_weak(added->next, added)) {
    }
    if (waits_for_fork) mutex_.unlock();
  }

  [[gnu::cold]] void begin() {
    const os::errno_keeper keeper;
    const key_opened open;
    mutex_.lock();
    for (const std::atomic<entry*>& first : by_rank_) {
      for (entry* each = first; each != nullptr; each = each->next) {
        each->steps.before();
        each->begun_earlier = std::exchange(last_begun_, each);
      }
    }
  }

  [[gnu::cold, gnu::noinline]] void end(void (*fork_steps::*step)()) {
    const os::errno_keeper keeper;
    const key_opened open;
    for (; last_begun_ != nullptr; last_begun_ = last_begun_->begun_earlier) (last_begun_->steps.*step)();
    mutex_.unlock();
  }

 private:
  struct entry {
    fork_steps steps;
    entry* next;
    entry* begun_earlier;
  };

  ordered_mutex mutex_{lock_rank::fork};
  std::atomic<entry*> by_rank_[std::size(lock_names)];
  entry* last_begun_ = nullptr;
};

// For a rank that has one lock, which only one module uses.
template <lock_rank Rank>
ordered_mutex& sole_mutex() {
  static constinit ordered_mutex mutex{Rank};
  return mutex;
}

// For a lock that a fork only has to hold.
template <lock_rank Rank, ordered_mutex& (*Find)() = sole_mutex<Rank>>
[[gnu::cold]] void hold_across_forks() {
  const auto unlock = [] { Find().unlock(); };
  process().forks->add({Rank, [] { Find().lock(); }, unlock, unlock});
}

[[gnu::cold]] inline void follow_forks() {
  pthread_atfork([] { process().forks->begin(); }, [] { process().forks->end(&fork_steps::in_parent); },
                 [] { process().forks->end(&fork_steps::in_child); });
}

}  // namespace compart::detail
#pragma GCC visibility pop
