#include "sealed_copy.hpp"

#include <compart/start/configure.hpp>

#include "helper/conversation.hpp"
#include "helper/reports.hpp"

namespace compart::detail::remote::sealed {

sealed_copy::sealed_copy(const char* library_name, const helper_policy& policy)
    : helper{library_name, policy, {}},
      place{std::make_shared<enclosure>(*this, policy)},
      spawner_{place, std::make_shared<switchboard>()} {
  nearby = &place->memory;
  arena_address = address_of(place->memory.at(0));
}

sealed_copy::~sealed_copy() {
  const os::errno_keeper keeper;
  open_sealing_key(place->memory.key);
  counted.collect();
  if (place->claim_report()) report_outside_call(library, place->cause_of_end());
  place->end();
  if (static_cast<std::size_t>(place.use_count()) > lines_.size() + 2) place->memory.close_mappings();
}

void sealed_copy::greet(conversation& talk) {
  wire::message message{wire::verb::service, 0, 0, static_cast<word>(wire::service::boot), 0, {}};
  talk.exchange(message);
  wire::guest_greeting greeting{};
  std::memcpy(&greeting, message.values, sizeof greeting);
  place->serve = greeting.serve;
  place->caller = greeting.caller;
  stubs = greeting.stubs;
  spawner_.start_from(lines_.front().thread, wire::worker_kind::spawner);
  list_copy(talk.peer);
}

bool sealed_copy::distrust(const breach& found, word handles) {
  lifetime->is_retired = true;
  if (place->has_locked_files) end();
  if (handles != 0) place->descriptors.close_those_of(handles);
  return !found.is_bystander || place->claim_report();
}

line& sealed_copy::add_line(patience& /*wait*/) {
  sealed_line& added = lines_.emplace_back(*this, stack_size_of_worker(lines_.size() + 1));
  if (lines_.size() > 1) start_thread_of(added);
  return added;
}

// Their thread-local data is destroyed now, and their robust mutexes are released.
void sealed_copy::end_own_threads() try {
  call_vector<sealed_line*> own;
  {
    const os::locked lock{lines_mutex};
    for (sealed_line& each : lines_) {
      if (each.user == conversation::number_of_this_thread()) own.push_back(&each);
    }
  }
  for (sealed_line* each : own) {
    each->forget_all();
    each->has_new_user = each->is_busy = true;
    if (takes_new_handles()) each->thread.end_life();
    each->is_busy = false;
  }
} catch (const breach& found) {
  place->fail_outside_call("the end of a thread", found);
} catch (const unsupported&) {  // NOLINT(bugprone-empty-catch): the line's next user does it
}

// A signal handler may have interrupted a holder of those locks, and a violation may have left one held.
void sealed_copy::begin_fork() try {
  lines_mutex.lock();
  // Or the child would take them for its own.
  open_sealing_key(place->memory.key);
  counted.collect();
  if (!takes_new_handles() || this_thread().in_handler) return;
  const auto own = std::ranges::find_if(lines_, [self = gettid()](const sealed_line& each) {
    return each.owner == self && each.thread.is_alive();
  });
  guest_thread& thread = own != lines_.end() ? own->thread : spawner_;
  wire::message heard;
  fork_ = thread.begin_service(thread.spare_stack(), wire::service::begin_fork);
  thread.may_fork = true;
  if (thread.run_alone(fork_, heard) == outcome::forking) forking_ = &thread;
  thread.may_fork = false;
} catch (const breach& found) {
  place->end(&found);
} catch (const unsupported&) {  // NOLINT(bugprone-empty-catch): this thread cannot enter
}

void sealed_copy::end_fork(bool is_child) {
  if (is_child) forget_other_threads();
  try {
    wire::message result{wire::verb::answer, 1, 0, 0, 0, {is_child ? word{0} : word{1}}};
    if (forking_ != nullptr) forking_->answer(fork_, result);
    if (forking_ != nullptr) forking_->run_alone(fork_, result);
  } catch (const breach& found) {
    place->end(&found);
  } catch (const unsupported& error) {
    const breach found{violation_kind::crash, error.why};
    place->end(&found);
  }
  forking_ = nullptr;
  lines_mutex.unlock();
  // The fork holds locks that the application's hook may need, so in `fail` mode the copy's end reports it.
  if (policy_of(library).on_violation != violation_mode::fail && is_over())
    place->fail_outside_call("its fork handlers", place->cause_of_end());
}

// Their lines wait for new threads. If the C library could not prepare, one of them may have held a lock.
void sealed_copy::forget_other_threads() {
  const pid_t self = gettid();
  for (sealed_line& each : lines_) {
    if (each.user == conversation::number_of_this_thread() &&
        (forking_ == nullptr || forking_ == &each.thread)) {
      each.owner = self;
      continue;
    }
    if (forking_ == nullptr && each.is_busy) lifetime->is_retired = true;
    each.board->pending = nullptr;
    each.forget_all();
    each.thread.vanish();
    each.is_busy = false;
    each.user = 0;
  }
}

}  // namespace compart::detail::remote::sealed
