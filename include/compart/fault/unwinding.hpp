#pragma once

#include <compart/lock/safe_lock.hpp>
#include <compart/os/sanitizers.hpp>
#include <compart/os/sync.hpp>
#include <compart/runtime/levels.hpp>

// The ways out of a call other than its return, and calls that go on out of turn.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Makes a level the running one, above those of the fibers that have run since. False if it is not in use on
// this thread.
[[gnu::cold, gnu::noinline]] inline bool bring_to_front(level& resumed) {
  level* const innermost = this_thread().innermost;
  const level* found = innermost;
  while (found != nullptr && found != &resumed) found = found->outer;
  if (found == nullptr || found == innermost || found->depth == 0) return found != nullptr;

  const os::locked lock{process().threads->mutex};
  this_thread().has_fibers = true;
  level* first = &resumed;
  while (first->outer->calls_library) first = first->outer;
  const auto link = [](level& outer, level* inner) {
    outer.inner = inner;
    if (inner != nullptr) inner->outer = &outer;
  };
  level& below = *first->outer;
  level* const unused = innermost->inner;
  link(below, resumed.inner);
  link(*innermost, first);
  link(resumed, unused);
  for (level* each = &below; each != &resumed; each = each->inner)
    each->inner.load()->depth = each->depth + 1;
  this_thread().innermost = &resumed;
  return true;
}

// Gives the thread the application's rights, wherever it has come from.
inline void regain_rights() {
  if (inside_library()) unlock();
  open_pages_between();
  open_key();
  this_thread().handler_interrupts_us = false;
}

[[gnu::cold, gnu::noinline]] inline void abandon_innermost_call() {
  level& ended = *this_thread().innermost;
  os::forget_frames(ended.stack);
  ended.recovery = nullptr;
  ended.suspect = nullptr;
  ended.ending = nullptr;
  ended.router = nullptr;
  ended.guard = nullptr;
  ended.calls_library = false;
  if (ended.loans != nullptr) ended.loans->abandon();
  pop_level(ended);
}

// For a call that the application has left without a return.
[[gnu::cold, gnu::noinline]] inline void abandon_call(level& ended) {
  const os::errno_keeper keeper;
  regain_rights();
  if (bring_to_front(ended)) abandon_innermost_call();
}

// Gives the thread the rights that a call by name runs with.
inline void lock_as_in(named_call::lock_state lock) {
  if (!lock.stays_open || lock.was_locked) relock(lock.mark_during);
}

// Gives it the rights that it had before that call.
[[gnu::noinline]] inline void unlock_as_before(named_call::lock_state lock) {
  if (lock.was_locked && lock.mark_before == this_thread().library) return relock_key();
  unlock();
  if (lock.was_locked) relock(lock.mark_before);
}

// A jump or an exception has left what ran in the middle of a call. A call by name is on the same stack as
// its caller, so the way may lead back into it; it sees its own end.
[[gnu::cold, gnu::noinline]] inline void leave_guard(level& frame) {
  open_key();
  if (!frame.is_by_name()) return abandon_call(frame);
  const os::errno_keeper keeper;
  regain_rights();
  frame.guard = nullptr;
  frame.calls_library = false;
  lock_as_in(frame.named.lock);
}

// Abandons a level's call if an exception, cancellation or longjmp leaves the enclosing frame, which must be
// no_sanitize_address.
class call_guard {
 public:
  explicit call_guard(level& frame) : frame_{&frame}, jump_{on_jump, this} { frame.guard = this; }
  call_guard(const call_guard&) = delete;
  call_guard& operator=(const call_guard&) = delete;
  ~call_guard() {
    if (frame_ != nullptr) leave_guard(*frame_);
    if (this_thread().has_fibers) [[unlikely]]
      find_next();
  }

  void dismiss() { std::exchange(frame_, nullptr)->guard = nullptr; }
  // After frames that were skipped, or code that may have run other fibers.
  void take_charge() { jump_.make_first(); }

 private:
  static void on_jump(void* pointer) {
    auto& self = *static_cast<call_guard*>(pointer);
    if (self.frame_ == nullptr) return;
    leave_guard(*std::exchange(self.frame_, nullptr));
    self.find_next();
  }

  // The guard of the call around this one is the nearest above it in memory, whichever came before it.
  [[gnu::cold, gnu::noinline]] void find_next() {
    const key_opened open;
    call_guard *nearest = nullptr, *latest = nullptr;
    for (const level* each = this_thread().innermost; each != nullptr; each = each->outer) {
      if (latest == nullptr) latest = each->guard;
      if (address_of(each->guard) > address_of(this) &&
          (nearest == nullptr || address_of(each->guard) < address_of(nearest)))
        nearest = each->guard;
    }
    this_thread().has_fibers |= nearest != nullptr && nearest != latest;
    if (this_thread().has_fibers) jump_.set_next(nearest != nullptr ? &nearest->jump_ : nullptr);
  }

  level* frame_;
  os::on_longjmp jump_;
};

// For a call that goes on after the application's own code has run.
inline void resume_call(level& frame) {
  if (this_thread().innermost != &frame && !bring_to_front(frame)) {
    os::die(
        "a callback of {}:{} returned on another thread. A fiber that is suspended in a callback must resume "
        "on the same thread.",
        frame.site.load()->library, frame.site.load()->function);
  }
  if (frame.guard != nullptr) frame.guard->take_charge();
}

// Runs the application's code in the middle of a call, which may have taken the short cut and so have no
// guard.
template <class Work>
[[gnu::no_sanitize_address]] void with_guard(level& frame, Work work) {
  if (frame.guard != nullptr || frame.depth == 0) return work();
  call_guard guard{frame};
  work();
  resume_call(frame);
  guard.dismiss();
}

}  // namespace compart::detail
#pragma GCC visibility pop
