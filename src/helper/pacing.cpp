#include "pacing.hpp"

#include <sys/prctl.h>

namespace compart::detail::remote {

void pacing::limit_to(freedom given) {
  freedom_ = given;
  link_.may_spin = spins = given != freedom::only_sleeps;
}

// Trying to spin again may lose a time slice, so each rest is longer while that goes on.
void pacing::begin_rest(os::nanoseconds now) {
  constexpr os::nanoseconds shortest = 10 * os::millisecond, longest = os::second;
  rest_ =
      now - rest_ends_ < std::max(rest_, 10 * shortest) ? std::clamp(4 * rest_, shortest, longest) : shortest;
  rest_ends_ = now + rest_;
  turns_apart_ = 0;
}

void pacing::choose(pid_t helper, wire::crowd found) {
  if (freedom_ == freedom::only_sleeps) return;
  const os::nanoseconds now = os::now();
  const int here = sched_getcpu();
  if (found != wire::crowd::none) link_.crowd_found = wire::crowd::none;
  // Long turns gain more from the scheduler's balancing, unless a follower needs the other core.
  const bool is_balanced = long_turns_ > many_long_turns && !has_followers;
  const bool may_move = freedom_ == freedom::whole && !is_balanced;
  if (spins) {
    const bool may_be_each_other =
        may_move && link_.core == here && now - std::exchange(parted_at_, now) > 500 * os::microsecond;
    if (may_be_each_other) return send_away(helper, here);
    rests_for_ = found;
    begin_rest(now);
  }
  // Where the two are woken on different cores, turn after turn, the scheduler has an idle one.
  const bool can_tell =
      core_ != nowhere || (freedom_ != freedom::follows_leader && rests_for_ == wire::crowd::passing);
  turns_apart_ = can_tell && link_.core != here ? turns_apart_ + 1 : 0;
  if (turns_apart_ == (core_ != nowhere ? 4 : 24)) rest_ends_ = rest_ = 0;
  link_.may_spin.store(spins = now >= rest_ends_, std::memory_order_relaxed);
  // A library's own threads would inherit the one core.
  if (spins || !may_move || link_.has_own_threads) {
    if (core_ != nowhere) send_away(helper, here);
    return;
  }
  if (here != core_) keep_on(helper, here);
}

void pacing::keep_on(pid_t helper, int core) {
  if (!set_cores(helper, core, true)) return;
  core_ = core;
  link_.is_on_one_core = true;
}

// It has to be moved, or it would stay where it is.
void pacing::send_away(pid_t helper, int core) {
  if (set_cores(helper, core, false)) set_cores(helper, nowhere, false);
  core_ = nowhere;
  link_.is_on_one_core = false;
}

bool pacing::set_cores(pid_t helper, int core, bool is_only_one) {
  const os::errno_keeper keeper;
  const pid_t thread = link_.thread;
  cpu_set_t allowed, wanted;
  // A filter may end the process for these calls, as systemd's ~@resources does. A helper may name any
  // thread.
  if (syscall(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0) == 0 && thread > 0 && tgkill(helper, thread, 0) == 0 &&
      sched_getaffinity(helper, sizeof allowed, &allowed) == 0) {
    CPU_ZERO(&wanted);
    if (core != nowhere) CPU_SET(static_cast<std::size_t>(core), &wanted);
    if (!is_only_one) CPU_XOR(&wanted, &wanted, &allowed);
    CPU_AND(&wanted, &wanted, &allowed);
    if (sched_setaffinity(thread, sizeof wanted, CPU_COUNT(&wanted) != 0 ? &wanted : &allowed) == 0)
      return true;
  }
  freedom_ = freedom::cannot_move;
  return false;
}

}  // namespace compart::detail::remote
