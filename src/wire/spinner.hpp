#pragma once

#include <sched.h>

#include "wire.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::wire {

// Waits for a short while without sleeping. Waking on another core costs about as much as a call on 16 KiB
// takes.
class spinner {
 public:
  // These return whether news came.
  [[nodiscard]] static bool spin_briefly(const mailbox& box, std::uint32_t seen, int turns = 128) {
    for (int turn = 0; turn < turns && !box.has_news(seen); ++turn) arch::relax();
    return box.has_news(seen);
  }

  bool spin(const mailbox& box, std::uint32_t seen) {
    if (spin_briefly(box, seen)) return true;
    // After waits that were too long, only now and then.
    if (misses_ >= 2 && ++misses_ % 16 != 0) return false;
    // A yield lets the other side run if it is on this core, but slows it if it is on this core's twin.
    const os::nanoseconds end = os::now() + longest;
    bool has_news = false;
    for (int turns = 128; !has_news && os::now() < end; turns = std::min(4 * turns, 2'048)) {
      const os::nanoseconds before = os::now();
      sched_yield();
      const os::nanoseconds away = os::now() - before;
      crowding_ += away > longest ? crowded / 2 : away > shortest_switch ? 2 : 0;
      if (away > shortest_switch) last_met_ = away > longest ? crowd::lasting : crowd::passing;
      if (crowding_ >= crowded) return box.has_news(seen);
      has_news = spin_briefly(box, seen, turns);
    }
    misses_ = has_news ? 0 : misses_ + 1;
    crowding_ -= crowding_ != 0 ? 1 : 0;
    return has_news;
  }

  // Where yields keep finding another thread to run, the core is in use, and spinning only takes its time.
  crowd take_crowd() {
    if (crowding_ < crowded) return crowd::none;
    crowding_ = crowded / 2;
    return last_met_;
  }

 private:
  static constexpr os::nanoseconds longest = 400 * os::microsecond, shortest_switch = 2 * os::microsecond;
  static constexpr unsigned crowded = 16;

  unsigned misses_ = 0, crowding_ = 0;
  crowd last_met_ = crowd::none;
};

}  // namespace compart::detail::wire
#pragma GCC visibility pop
