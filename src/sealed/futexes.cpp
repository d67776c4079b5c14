// A compartment's futexes. Its thread ids are not the kernel's, so those that have an owner are emulated.

#include <compart/fault/report.hpp>

#include "guest_thread.hpp"

namespace compart::detail::remote::sealed {
namespace {

constexpr int lock_by_any_clock = 13;  // FUTEX_LOCK_PI2, which older headers lack

// Returns what it held, or nothing if it cannot be used.
template <class Change>
std::optional<std::uint32_t> change_futex(const address_space& memory, word place, Change change) {
  if (place % sizeof(std::uint32_t) != 0 || !memory.holds({place, sizeof(std::uint32_t)}))
    return std::nullopt;
  auto& futex = *reinterpret_cast<std::atomic<std::uint32_t>*>(place);
  std::uint32_t held = 0;
  const bool is_done = until_fault([&] {
    for (held = futex; !futex.compare_exchange_weak(held, change(held));) {
    }
  });
  return is_done ? std::optional{held} : std::nullopt;
}

}  // namespace

void guest_thread::wake() const {
  if (const word futex = waiting_on_) wake_all(bytes_at(futex & ~word{1}), (futex & 1) != 0);
}

guest_thread::verdict guest_thread::use_futex(const task& work, const system_call& call) {
  const word futex = call.arguments[0], operation = call.arguments[1];
  if (futex % sizeof(int) != 0 || !place_->memory.holds({futex, sizeof(int)})) return -EFAULT;
  const auto is_own = [&](std::uint32_t held) { return static_cast<pid_t>(held & FUTEX_TID_MASK) == id_; };
  switch (static_cast<int>(operation) & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET: return wait_for_futex(work, call);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET: return ask_kernel(work, call);
    case FUTEX_LOCK_PI:
    case FUTEX_TRYLOCK_PI:
    case lock_by_any_clock: return take_owned_futex(work, call);
    case FUTEX_UNLOCK_PI:
      if (!is_own(change_futex(place_->memory, futex, [&](std::uint32_t held) {
                    return is_own(held) ? 0 : held;
                  }).value_or(0)))
        return -EPERM;
      return wake_all(bytes_at(futex), (operation & FUTEX_PRIVATE_FLAG) != 0), 0;
    default: return -ENOSYS;
  }
}

// A wait has to end when the compartment does, and when a thread of the library's needs the application. One
// that misses its wake-up looks again by itself.
guest_thread::verdict guest_thread::wait_for_futex(const task& work, const system_call& call) {
  const word* given = call.arguments;
  const word futex = given[0], operation = given[1], expected = given[2], time_limit = given[3];
  const bool is_private = (operation & FUTEX_PRIVATE_FLAG) != 0;

  // A call that failed may have held a lock.
  constexpr os::nanoseconds longest_after_violation = 5 * os::second;
  const os::nanoseconds step = is_librarys_ ? os::second : 100 * os::millisecond;
  const timespec duration = os::to_timespec(step);
  waiting_on_ = futex | (is_private ? 1 : 0);
  long result = time_limit != 0 ? ask_kernel(work, call) : -ETIMEDOUT;
  for (os::nanoseconds waited = 0; time_limit == 0 && result == -ETIMEDOUT;) {
    if (place_->lifetime->is_over || has_question_to_pass_on(work)) return waiting_on_ = 0, outcome::deferred;
    if (waited >= longest_after_violation) {
      const breach stuck{violation_kind::time_limit,
                         "it waits for a lock or a thread that an earlier violation left behind"};
      place_->end(&stuck);
      throw place_->cause_of_end();
    }
    std::optional<handlers_allowed> meanwhile;
    if (work.allows_handlers) meanwhile.emplace();
    const bool is_woken =
        syscall(SYS_futex, futex, is_private ? FUTEX_WAIT_PRIVATE : FUTEX_WAIT, expected, &duration) == 0;
    const int error = is_woken ? 0 : errno;
    result = error == EINTR ? -ETIMEDOUT : -error;
    if (error == ETIMEDOUT && !is_librarys_ && place_->lifetime->is_retired) waited += step;
  }
  waiting_on_ = 0;
  return result;
}

// Its owner inherits no priority.
guest_thread::verdict guest_thread::take_owned_futex(const task& work, const system_call& call) {
  const word futex = call.arguments[0], operation = call.arguments[1], deadline = call.arguments[3];
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  const word flags =
      (operation ^ static_cast<word>(command)) | (command == FUTEX_LOCK_PI ? FUTEX_CLOCK_REALTIME : 0);
  for (;;) {
    const std::optional<std::uint32_t> held = change_futex(place_->memory, futex, [&](std::uint32_t before) {
      return before | FUTEX_WAITERS | ((before & FUTEX_TID_MASK) == 0 ? static_cast<std::uint32_t>(id_) : 0);
    });
    if (!held) return -EFAULT;
    const auto owner = static_cast<pid_t>(*held & FUTEX_TID_MASK);
    if (owner == 0 || owner == id_) return owner == 0 ? 0 : -EDEADLK;
    if (command == FUTEX_TRYLOCK_PI) return -EAGAIN;
    const verdict waited = wait_for_futex(work, {SYS_futex,
                                                 {futex, FUTEX_WAIT_BITSET | flags, *held | FUTEX_WAITERS,
                                                  deadline, 0, FUTEX_BITSET_MATCH_ANY}});
    if (waited.stops || (waited.result != 0 && waited.result != -EAGAIN && waited.result != -EINTR))
      return waited;
  }
}

// As the kernel does at a thread's end.
void guest_thread::release_robust_mutexes() {
  const address_space& memory = place_->memory;
  robust_list_head head{};
  if (robust_list_ == 0 || !memory.try_read(&head, robust_list_, sizeof head)) return;
  word next = address_of(head.list.next);
  for (int left = ROBUST_LIST_LIMIT; left != 0 && (next &= ~word{1}) != robust_list_; --left) {
    const word futex = next + static_cast<word>(head.futex_offset);
    if (!memory.try_read(&next, next, sizeof next)) return;
    const auto orphaned = [&](std::uint32_t held) {
      return static_cast<pid_t>(held & FUTEX_TID_MASK) == id_ ? (held & FUTEX_WAITERS) | FUTEX_OWNER_DIED
                                                              : held;
    };
    if (change_futex(memory, futex, orphaned)) wake_all(bytes_at(futex), false);
  }
}

}  // namespace compart::detail::remote::sealed
