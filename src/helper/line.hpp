#pragma once

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// How long one conversation waits for a helper, and what may end the wait. It also stands for the
// conversation itself.
struct patience {
  explicit patience(os::nanoseconds most) : limit{most}, time_left{most} {}

  os::nanoseconds limit, time_left;
  bool may_be_cancelled = false;
  // It is a call of the application's, whose signal handlers are postponed except while it waits.
  bool is_for_application = false;
  unsigned open_work = 0;  // that the line has to be told to forget
  unsigned interruptions_seen = 0;
};

// Joins one thread of the application with one of a helper's, so that a library's thread_local data works.
class line {
 public:
  line() = default;
  line(const line&) = delete;
  line& operator=(const line&) = delete;
  virtual ~line() = default;

  // Gives the helper a message, and puts its next one in the same place. It may throw a breach.
  virtual void take_turn(wire::message& message, patience& wait) = 0;
  // Those that came before that message.
  virtual void take_saved(wire::saved_callbacks& into) { into.count = 0; }
  // For a call that the application has left while the helper had the turn. False if the library may go on.
  virtual bool halt(patience& wait) = 0;
  virtual void forget(patience& /*ended*/) {}
  // False if the helper was gone before it took the last request.
  [[nodiscard]] virtual bool was_heard() const = 0;

  std::uint32_t sent = 0;
  pid_t owner = 0;  // a thread
  word user = 0;    // the same, by a number that no later thread gets
  bool has_new_user = false;
  std::atomic<bool> is_busy = false;  // the helper has the turn
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
