// Threads in a compartment: how they start and end, and the real ones that run the library's own.

#include "guest_thread.hpp"

namespace compart::detail::remote::sealed {
void relayed_question::finish(progress outcome) {
  state = outcome;
  wake_all(&state, true);
}

guest_thread::verdict guest_thread::clone(const task& work, const system_call& call) {
  const auto [flags, stack, parents_id, childs_id, pointer, unused] = call.arguments;
  address_space& memory = place_->memory;
  if ((flags & CLONE_SETTLS) == 0 || !memory.holds({pointer, sizeof(word)})) return -EINVAL;
  system_call_frame frame{};
  memory.read(&frame, work.question, sizeof frame);
  frame.number = 0;
  if (!memory.try_write(stack - system_call_frame::distance, &frame, sizeof frame)) return -EFAULT;

  std::unique_ptr<guest_thread> own =
      next_child_ == nullptr ? std::make_unique<guest_thread>(place_, board_, true) : nullptr;
  guest_thread& child = own != nullptr ? *own : *std::exchange(next_child_, nullptr);
  const pid_t id = child.id_ = ++place_->last_thread_id;
  child.pointer_ = pointer;
  child.id_to_clear_ = (flags & CLONE_CHILD_CLEARTID) != 0 ? childs_id : 0;
  child.life_ = {{}, stack - system_call_frame::distance, compart_sealed_after_system_call};
  if ((flags & CLONE_PARENT_SETTID) != 0 && !memory.try_write(parents_id, &id, sizeof id)) return -EFAULT;
  if (own == nullptr) return id;

  // The application's signals are for its own threads.
  sigset_t signals;
  sigfillset(&signals);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setsigmask_np(&attributes, &signals);
  pthread_t thread{};
  const auto live = [](void* started) -> void* {
    const std::unique_ptr<guest_thread> self{static_cast<guest_thread*>(started)};
    return self->live_as_librarys(), nullptr;
  };
  const int error = pthread_create(&thread, &attributes, live, own.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) return -error;
  (void)own.release();
  return id;
}

outcome guest_thread::exit_thread() {
  if (!is_librarys_ && life_.is == task::state::asking)
    throw breach{violation_kind::crash, "it ended the application's thread"};
  release_robust_mutexes();
  constexpr pid_t none = 0;
  if (id_to_clear_ != 0 && place_->memory.try_write(id_to_clear_, &none, sizeof none))
    wake_all(bytes_at(id_to_clear_), false);
  return outcome::exited;
}

void guest_thread::relay(wire::message& question) {
  using enum relayed_question::progress;
  const auto is_hopeless = [&] { return board_->open_calls == 0 || place_->lifetime->is_over; };
  const auto give_up = [](const char* reason) { throw breach{violation_kind::crash, reason}; };
  constexpr const char* too_late =
      "a thread of its own needed the application after the call that started it had returned";
  relayed_question asked{question};
  for (relayed_question* none = nullptr; !board_->pending.compare_exchange_strong(none, &asked);
       none = nullptr) {
    if (is_hopeless()) give_up(too_late);
    os::sleep_for(20 * os::microsecond);
  }
  const timespec duration = os::to_timespec(os::millisecond);
  while (asked.state == posted) {
    if (relayed_question* own = &asked; board_->pending == own) {
      if (is_hopeless() && board_->pending.compare_exchange_strong(own, nullptr)) give_up(too_late);
      place_->wake_threads(board_.get());
    }
    syscall(SYS_futex, &asked.state, FUTEX_WAIT_PRIVATE, posted, &duration);
  }
  if (asked.state == dropped)
    give_up("the application left a callback of the library's own thread by a jump or an exception");
}

void guest_thread::live_as_librarys() {
  breach found;
  try {
    open_sealing_key(place_->memory.key);
    for (wire::message message{};;) {
      const outcome stopped = run(life_, message);
      if (stopped == outcome::exited) return;
      if (stopped != outcome::asked) continue;
      const bool is_own_affair = message.says == wire::verb::system_call && board_->open_calls == 0 &&
                                 place_->policy.files.allow(message.subject);
      is_own_affair ? (void)(message.values[0] = wire::own_attempt) : relay(message);
      answer(life_, message);
    }
  } catch (const breach& own) {
    found = own;
  } catch (const unsupported& error) {
    found = {violation_kind::crash, error.why};
  }
  // Others may be waiting for this thread, so none can go on. A call that is open reports it.
  place_->end(&found);
  if (board_->open_calls == 0) place_->fail_outside_call("a thread of its own", found);
}

}  // namespace compart::detail::remote::sealed
