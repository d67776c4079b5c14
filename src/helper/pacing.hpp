#pragma once

#include "wire/spinner.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// Chooses how the two threads of a channel wait for each other. With a core for each, they spin. Otherwise
// they sleep, and between short turns the helper's is kept on its caller's core, where waking takes a tenth
// of the time.
class pacing {
 public:
  // A follower has to run while its leader does, so it is always on another core.
  enum class freedom : std::uint8_t { only_sleeps, follows_leader, cannot_move, whole };

  pacing(wire::channel& link, freedom given) : link_{link} { limit_to(given); }

  void limit_to(freedom given);
  // Before the helper gets the turn.
  void prepare(pid_t helper) {
    const wire::crowd found =
        std::max(spinner.take_crowd(), link_.crowd_found.load(std::memory_order_relaxed));
    if (!spins || found != wire::crowd::none) choose(helper, found);
  }
  void note_length_of_turn(os::nanoseconds length) {
    long_turns_ = length > 300 * os::microsecond ? std::min(long_turns_ + 16, 2 * many_long_turns)
                                                 : long_turns_ - std::min(long_turns_, 1U);
  }
  // In a very long turn, another core may become free.
  void let_go(pid_t helper) {
    if (core_ != nowhere) send_away(helper, core_);
  }

  bool spins = false, has_followers = false;
  wire::spinner spinner;

 private:
  static constexpr int nowhere = -1;
  static constexpr unsigned many_long_turns = 128;

  void choose(pid_t helper, wire::crowd found);
  void begin_rest(os::nanoseconds now);
  void keep_on(pid_t helper, int core);
  void send_away(pid_t helper, int core);
  // That core alone, or all others that the helper has. False if it cannot.
  bool set_cores(pid_t helper, int core, bool is_only_one);

  wire::channel& link_;
  freedom freedom_ = freedom::whole;
  os::nanoseconds rest_ = 0, rest_ends_ = 0, parted_at_ = 0;
  wire::crowd rests_for_ = wire::crowd::none;
  unsigned turns_apart_ = 0, long_turns_ = 0;
  int core_ = nowhere;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
