#include "sealed_line.hpp"

#include <bit>

#include "sealed_copy.hpp"

namespace compart::detail::remote::sealed {
namespace {

// Not for a jump out of a signal handler, after which the line is told to forget the call.
class marked_busy {
 public:
  explicit marked_busy(line& used) : line_{used} { line_.is_busy.store(true, std::memory_order_relaxed); }
  marked_busy(const marked_busy&) = delete;
  marked_busy& operator=(const marked_busy&) = delete;
  ~marked_busy() { line_.is_busy.store(false, std::memory_order_relaxed); }

 private:
  line& line_;
};

void put_returned(wire::message& message, word first, word second = 0) {
  message.says = wire::verb::returned;
  message.count = 2;
  message.values[0] = first;
  message.values[1] = second;
}

}  // namespace

sealed_line::sealed_line(sealed_copy& copy, std::size_t stack_size)
    : thread{copy.place, board}, copy_{copy}, place_{*copy.place}, stack_size_{stack_size} {
  on = this;
}

void sealed_line::take_turn(wire::message& message, patience& wait) {
  const marked_busy busy{*this};
  running_for_ = &wait;
  ++sent;
  open_sealing_key(place_.memory.key);
  if (message.says == wire::verb::unwind) return forget(wait), put_returned(message, 0);
  if (message.says == wire::verb::service && serve_here(message)) return;
  go_on(message.says == wire::verb::answer ? resume(message, wait) : begin(message, wait), message);
}

bool sealed_line::serve_here(wire::message& request) {
  const word a = request.values[0], b = request.values[1];
  switch (static_cast<wire::service>(request.subject)) {
    case wire::service::open_pages:
      os::advise({a, b}, MADV_DONTDUMP);
      put_returned(request, place_.memory.open({a, b}) ? 0 : 1);
      return true;
    case wire::service::close_descriptor:
      put_returned(request, static_cast<word>(place_.descriptors.close(a)));
      return true;
    case wire::service::renew_worker: {
      forget_all();
      thread.end_life();
      const os::locked lock{copy_.lines_mutex};
      copy_.start_thread_of(*this);
      put_returned(request, 0);
      return true;
    }
    default: return false;
  }
}

sealed_line::open_call& sealed_line::begin(const wire::message& request, patience& wait) {
  // Only fibers and deep callbacks need many.
  constexpr std::size_t most_deep = 3, shallow = std::size_t{256} << 10;
  const bool is_call = request.says == wire::verb::call;
  const auto asked = static_cast<wire::service>(request.subject);
  address_range stack;
  if (!is_call && asked == wire::service::boot) {
    stack = place_.memory.take_stack(shallow);
  } else if (spare_stacks_.empty()) {
    stack = place_.memory.take_stack(open_.size() < most_deep ? stack_size_ : shallow);
  } else {
    stack = spare_stacks_.back();
    spare_stacks_.pop_back();
  }
  const bool is_begun = begun_.has_value();
  const task work = begun_    ? *begun_
                    : is_call ? thread.begin_call(stack, request)
                    : asked == wire::service::boot
                        ? thread.boot(stack)
                        : thread.begin_service(stack, asked, request.values[0], request.values[1]);
  begun_.reset();
  open_call& added =
      open_.emplace_back(work, &wait, request.says, is_call ? request.detail : request.subject);
  ++wait.open_work;
  thread.may_exit = !is_call && asked == wire::service::run_exit_handlers;
  if (!is_call) return added;
  added.work.allows_handlers = wait.is_for_application;
  if (is_begun) return added;
  count_calls(+1);
  thread.error_number() = request.error_number;
  return added;
}

sealed_line::open_call& sealed_line::resume(const wire::message& answer, const patience& wait) {
  const auto found =
      std::find_if(open_.rbegin(), open_.rend(), [&](const open_call& each) { return each.owner == &wait; });
  if (found == open_.rend()) bad_result("its call was lost in a fork");
  if (relayed_question* relayed = std::exchange(found->relayed, nullptr)) {
    relayed->message = answer;
    relayed->finish(relayed_question::progress::answered);
  } else {
    thread.answer(found->work, answer);
  }
  return *found;
}

void sealed_line::go_on(open_call& call, wire::message& message) {
  outcome stopped = outcome::deferred;
  while (stopped == outcome::deferred && call.relayed == nullptr) {
    stopped = thread.run(call.work, message);
    if (stopped == outcome::deferred) call.relayed = board->pending.exchange(nullptr);
  }
  if (call.relayed != nullptr) message = call.relayed->message;
  if (copy_.is_over()) throw place_.cause_of_end();
  if (stopped == outcome::returned || stopped == outcome::exited) return finish(call, message);
  if (message.says == wire::verb::callback || message.says == wire::verb::system_call) return;

  if (call.began_as != wire::verb::service || call.detail != static_cast<word>(wire::service::boot))
    bad_result("it spoke out of turn");
  thread.note_greeting(call.work, message);
  // The first thread keeps that stack.
  call.work.stack = {};
  close(call);
}

void sealed_line::finish(open_call& call, wire::message& message) {
  const auto& [integers, floats] = call.work.result;
  if (call.began_as == wire::verb::call) {
    const auto form = std::bit_cast<wire::call_form>(call.detail);
    const auto is_integer = [](wire::call_form::passing way) {
      return way == wire::call_form::passing::integer;
    };
    const std::size_t second = is_integer(form.first_result) == is_integer(form.second_result) ? 1 : 0;
    put_returned(message, (is_integer(form.first_result) ? integers : floats)[0],
                 form.has_second_result ? (is_integer(form.second_result) ? integers : floats)[second] : 0);
    message.error_number = thread.error_number();
  } else {
    put_returned(message, integers[0]);
  }
  close(call);
}

void sealed_line::close(open_call& call) {
  if (call.relayed != nullptr) call.relayed->finish(relayed_question::progress::dropped);
  if (call.began_as == wire::verb::call) count_calls(-1);
  if (call.work.stack.size != 0) spare_stacks_.push_back(call.work.stack);
  if (call.owner != nullptr) --call.owner->open_work;
  open_.erase(open_.begin() + (&call - open_.data()));
}

void sealed_line::forget(patience& ended) {
  for (std::size_t index = open_.size(); index-- != 0;) {
    if (open_[index].owner == &ended) close(open_[index]);
  }
  if (running_for_ != &ended) return;
  is_busy = false;
  thread.leave_crossing();
}

void sealed_line::abandon() {
  begun_.reset();
  count_calls(-1);
  thread.leave_crossing();
  is_busy = false;
}

void sealed_line::forget_all() {
  begun_.reset();
  while (!open_.empty()) {
    open_.back().owner = nullptr;
    close(open_.back());
  }
  board->open_calls = 0;
}

}  // namespace compart::detail::remote::sealed
