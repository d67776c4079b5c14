// How the application and a helper process take turns, and wait for each other.

#include <sys/time.h>

#include <compart/fault/report.hpp>
#include <optional>

#include "conversation.hpp"
#include "helper_process.hpp"

namespace compart::detail::remote {
namespace {

// The kernel charges a helper's time to the helper. Only long calls look, and seldom.
void warn_of_cpu_limits(const char* library) {
  static constinit std::atomic<os::nanoseconds> next_look;
  os::nanoseconds due = next_look;
  if (const os::nanoseconds now = os::now();
      now < due || !next_look.compare_exchange_strong(due, now + 100 * os::millisecond))
    return;
  const auto is_armed = [](auto timer) {
    itimerval left{};
    return getitimer(timer, &left) == 0 && timerisset(&left.it_value);
  };
  if (!is_armed(ITIMER_VIRTUAL) && !is_armed(ITIMER_PROF) &&
      os::limit_on(RLIMIT_CPU).rlim_cur == RLIM_INFINITY)
    return;
  next_look = os::never;
  os::say(
      "{} runs in a helper process, whose time does not count for the program's CPU timers or RLIMIT_CPU. "
      "COMPART_TIME_LIMIT bounds each call, and a cgroup the whole.",
      library);
}

}  // namespace

void helper_process::greet(conversation& talk) {
  wire::message hello;
  channels_.front().receive(hello, talk.wait());
  stubs = hello.values[0];
}

word helper_process::ask_manager(patience& wait, wire::service asked, std::size_t index, word detail) {
  wire::message request{wire::verb::service, 2, 0, static_cast<word>(asked), 0, {index, detail}};
  channels_.front().take_turn(request, wait);
  if (request.says != wire::verb::returned) bad_result("it spoke out of turn");
  return request.values[0];
}

channel_line& helper_process::add_line(patience& wait) {
  const std::size_t index = channels_.size();
  if (index == wire::most_channels)
    throw unsupported{fmt::format("more than {} threads use one helper", index - 1)};
  if (ask_manager(wait, wire::service::start_worker, index, stack_size_of_worker(index)) != 0)
    throw breach{violation_kind::crash,
                 "its helper cannot start another thread. COMPART_MEMORY_LIMIT or RLIMIT_AS may be too low"};
  channel_line& added = channels_.emplace_back(*this, shared.channels[index], freedom_);
  added.pace.has_followers = is_variant();
  channel_count_ = index + 1;
  return added;
}

void channel_line::send(const wire::message& message, patience& wait) {
  if (peer_.is_over()) throw peer_.cause_of_death(false);
  is_busy.store(true, std::memory_order_relaxed);
  ++sent;
  wait.interruptions_seen = this_thread().interruptions;
  pace.prepare(peer_.process_id);
  link_.to_helper.post(message);
}

void channel_line::receive(wire::message& message, patience& wait) {
  // Reading the clock would show in a short call, so a quick answer is charged a flat rate.
  constexpr os::nanoseconds flat_rate = 250;
  wait.time_left -= flat_rate;
  if (!pace.spins || !wire::spinner::spin_briefly(link_.to_application, seen_) || wait.time_left < 0)
    sleep_until_news(wait);
  link_.to_application.take(seen_, message);
  is_busy.store(false, std::memory_order_relaxed);
  if (message.says == wire::verb::died) throw peer_.cause_of_death(true);
  // What it left out must not be whatever our stack held.
  if (message.says != wire::verb::returned)
    std::fill(message.values + message.count, std::end(message.values), 0);
  if (message.says == wire::verb::returned && message.count < 2) bad_result("it spoke out of turn");
  if (message.detail != 0 && wait.is_for_application) peer_.files.raise_here(message.detail);
}

void channel_line::take_saved(wire::saved_callbacks& into) {
  into.count = std::min<word>(__atomic_load_n(&link_.saved.count, __ATOMIC_RELAXED), std::size(into.all));
  if (into.count == 0) return;
  std::copy_n(link_.saved.all, into.count, into.all);
  link_.saved.count = 0;
}

// A helper that is killed cannot say so, and a thread to watch it would be one more for the application.
void channel_line::sleep_until_news(patience& wait) {
  wire::mailbox& box = link_.to_application;
  const os::nanoseconds start = os::now();
  bool has_news = wait.time_left >= 0 && pace.spins && pace.spinner.spin(box, seen_);
  os::nanoseconds waited = os::running_time_since(start, 0);
  while (!has_news) {
    if (waited >= wait.time_left)
      throw breach{violation_kind::time_limit,
                   fmt::format("it passed the time limit of {} ms", wait.limit / os::millisecond)};
    // A timer that is due before the kernel's next tick has to be programmed, which costs as much as a
    // switch.
    const os::nanoseconds shortest = pace.spins ? os::millisecond : 5 * os::millisecond;
    waited += sleep_once(std::clamp(waited / 4, shortest, 50 * os::millisecond), wait);
    has_news = box.has_news(seen_);
    if (has_news) break;
    if (waited > 20 * os::millisecond) pace.let_go(peer_.process_id);
    if ((peer_.is_over() || peer_.has_exited()) && !box.has_news(seen_)) throw peer_.cause_of_death(false);
    // It is probably blocked in a read, where the plain library could be interrupted or cancelled.
    if (wait.is_for_application && wait.interruptions_seen != this_thread().interruptions) interrupt(wait);
    if (wait.may_be_cancelled && waited > 20 * os::millisecond) pthread_testcancel();
  }
  wait.time_left -= waited;
  pace.note_length_of_turn(waited);
  if (wait.is_for_application && waited > 100 * os::microsecond) warn_of_cpu_limits(peer_.library);
}

os::nanoseconds channel_line::sleep_once(os::nanoseconds most, const patience& wait) {
  std::optional<handlers_allowed> meanwhile;
  if (wait.is_for_application) meanwhile.emplace();
  const os::nanoseconds start = os::now();
  link_.to_application.sleep(seen_, most);
  return os::running_time_since(start, most);
}

void channel_line::interrupt(patience& wait) {
  wait.interruptions_seen = this_thread().interruptions;
  // Variants do their reading here, and would disagree if one alone were interrupted.
  if (peer_.group != nullptr) return;
  const os::locked lock{peer_.lines_mutex};
  peer_.ask_manager(wait, wire::service::interrupt, static_cast<std::size_t>(&link_ - peer_.shared.channels));
}

bool channel_line::halt(patience& wait) {
  // Or it would go on to take input that the application now expects to find.
  if (!peer_.is_over()) interrupt(wait);
  return false;
}

bool channel_line::was_heard() const {
  return peer_.arena.memory.is_mapped() && link_.calls_begun.load() == sent;
}

}  // namespace compart::detail::remote
