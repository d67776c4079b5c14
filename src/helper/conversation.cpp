#include "conversation.hpp"

#include <sys/time.h>

#include <compart/fault/report.hpp>
#include <optional>

namespace compart::detail::remote {

namespace {

// As deep as the caller's own, but stacks count against the helper's memory limit. So only the first few get
// that, and a quarter of the limit between them.
std::size_t stack_size_of_worker(std::size_t index) {
  constexpr std::size_t least = std::size_t{2} << 20, first_few = 16;
  const std::size_t share = (static_cast<std::size_t>(process().helper_mebibytes) << 20) / 4 / first_few;
  const std::size_t most =
      std::min<std::size_t>({share, os::limit_on(RLIMIT_AS).rlim_max / 16 / first_few, growing_stack_size});
  const std::size_t wanted = std::max<std::size_t>(os::limit_on(RLIMIT_STACK).rlim_cur, library_stack_size);
  return index <= first_few ? round_up(std::max(least, std::min(wanted, most)), arch::page_size) : least;
}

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

conversation::conversation(std::shared_ptr<helper> other, os::nanoseconds time_limit)
    : peer{std::move(other)}, limit_{time_limit}, time_left_{time_limit} {}

void conversation::greet() {
  wire::message hello;
  receive(peer->lines.front(), hello);
  peer->stubs = hello.values[0];
}

line& conversation::own_line() {
  struct recent {
    word number;
    line* used;
  };
  static thread_local recent cache[8];
  if (line_ != nullptr) return *line_;
  // A busy one belongs to a call that a signal handler has interrupted, or that was abandoned.
  recent& known = cache[peer->number % std::size(cache)];
  if (known.number != peer->number) known = {peer->number, &find_line()};
  line_ = known.used->is_busy ? &find_line() : known.used;
  if (std::exchange(line_->has_new_user, false)) renew_line();
  return *line_;
}

void conversation::renew_line() { ask_for(wire::service::renew_worker); }

line& conversation::find_line() {
  if (peer->is_over()) throw peer->cause_of_death(false);
  const pid_t self = gettid();
  // The kernel gives a thread's id out again.
  static std::atomic<word> threads_seen;
  static thread_local const word user = ++threads_seen;
  const os::locked lock{peer->lines_mutex};
  const auto is_free = [](const line& each) { return each.owner != 0 && !each.is_busy; };
  for (line& each : peer->lines) {
    if (is_free(each) && each.user == user) return each;
  }
  // Asking whether a thread lives is a system call, so each newcomer looks at only a few until there is no
  // more room.
  const std::size_t count = peer->lines.size();
  for (std::size_t left = count == wire::most_channels ? count : std::min<std::size_t>(count, 16); left != 0;
       --left) {
    line& each = peer->lines[peer->lines_checked++ % count];
    if (!is_free(each) || (each.owner != self && tgkill(getpid(), each.owner, 0) == 0)) continue;
    each.owner = self;
    each.user = user;
    each.has_new_user = true;
    return each;
  }
  line& added = add_line();
  added.owner = self;
  added.user = user;
  return added;
}

word conversation::ask_manager(wire::service asked, std::size_t index, word detail) {
  wire::message request{wire::verb::service, 2, 0, static_cast<word>(asked), 0, {index, detail}};
  send(peer->lines.front(), request);
  receive(peer->lines.front(), request);
  if (request.says != wire::verb::returned) bad_result("it spoke out of turn");
  return request.values[0];
}

line& conversation::add_line() {
  const std::size_t index = peer->lines.size();
  if (index == wire::most_channels)
    throw unsupported{fmt::format("more than {} threads use one helper", index - 1)};
  if (ask_manager(wire::service::start_worker, index, stack_size_of_worker(index)) != 0)
    throw breach{violation_kind::crash,
                 "its helper cannot start another thread. COMPART_MEMORY_LIMIT or RLIMIT_AS may be too low"};
  line& added = peer->lines.emplace_back(peer->shared.channels[index], peer->lines.front().spinner);
  peer->line_count = index + 1;
  return added;
}

void conversation::send(line& used, const wire::message& message) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  used.is_busy.store(true, std::memory_order_relaxed);
  ++used.sent;
  interruptions_seen_ = this_thread().interruptions;
  used.link.to_helper.post(message);
}

void conversation::receive(line& used, wire::message& message) {
  // Reading the clock would show in a short call, so a quick answer is charged a flat rate.
  constexpr os::nanoseconds flat_rate = 250;
  time_left_ -= flat_rate;
  if (!used.spinner.spin_briefly(used.link.to_application, used.seen) || time_left_ < 0)
    sleep_until_news(used);
  used.link.to_application.take(used.seen, message);
  used.is_busy.store(false, std::memory_order_relaxed);
  if (message.says == wire::verb::died) throw peer->cause_of_death(true);
  // What it left out must not be whatever our stack held.
  if (message.says != wire::verb::returned)
    std::fill(message.values + message.count, std::end(message.values), 0);
  if (message.says == wire::verb::returned && message.count < 2) bad_result("it spoke out of turn");
  if (message.detail != 0 && is_for_application) peer->files.raise_here(message.detail);
}

// A helper that is killed cannot say so, and a thread to watch it would be one more for the application.
void conversation::sleep_until_news(line& used) {
  wire::mailbox& box = used.link.to_application;
  const os::nanoseconds start = os::now();
  bool has_news = time_left_ >= 0 && used.spinner.spin(box, used.seen);
  os::nanoseconds waited = os::running_time_since(start, 0);
  while (!has_news) {
    if (waited >= time_left_)
      throw breach{violation_kind::time_limit,
                   fmt::format("it passed the time limit of {} ms", limit_ / os::millisecond)};
    waited += sleep_once(used, std::clamp(waited / 4, os::millisecond, 50 * os::millisecond));
    has_news = box.has_news(used.seen);
    if (has_news) break;
    if ((peer->is_over() || peer->has_exited()) && !box.has_news(used.seen))
      throw peer->cause_of_death(false);
    // It is probably blocked in a read, where the plain library could be interrupted or cancelled.
    if (is_for_application && interruptions_seen_ != this_thread().interruptions) interrupt(used);
    if (may_be_cancelled && waited > 20 * os::millisecond) pthread_testcancel();
  }
  time_left_ -= waited;
  if (is_for_application && waited > 100 * os::microsecond) warn_of_cpu_limits(peer->library);
}

os::nanoseconds conversation::sleep_once(line& used, os::nanoseconds most) const {
  std::optional<handlers_allowed> meanwhile;
  if (is_for_application) meanwhile.emplace();
  const os::nanoseconds start = os::now();
  used.link.to_application.sleep(used.seen, most);
  return os::running_time_since(start, most);
}

void conversation::interrupt(const line& used) {
  interruptions_seen_ = this_thread().interruptions;
  // Variants do their reading here, and would disagree if one alone were interrupted.
  if (peer->group != nullptr) return;
  const os::locked lock{peer->lines_mutex};
  ask_manager(wire::service::interrupt, static_cast<std::size_t>(&used.link - peer->shared.channels));
}

// No frame from here to a callback may own anything, since the callback may leave by longjmp.
void conversation::exchange(wire::message& message) {
  line& used = own_line();
  const word number = wire::number_of_request(used.sent + 1);
  if (message.says == wire::verb::call && open_call_ == 0) open_call_ = number;
  for (;;) {
    send(used, message);
    receive(used, message);
    if (message.says == wire::verb::returned) return;
    forget_reads();
    if (message.says == wire::verb::callback && services_open_ == 0) {
      on_callback(message);
    } else if (message.says == wire::verb::system_call) {
      on_system_call(message);
      message.count = 1;
    } else {
      bad_result("it spoke out of turn");
    }
    message.says = wire::verb::answer;
    message.detail = number;
  }
}

word conversation::ask_for(wire::service asked, word a, word b, word c) {
  // Serving a system call takes services, and a hostile helper could answer each with another.
  if (++services_open_ > 4) bad_result("it spoke out of turn");
  wire::message request{wire::verb::service, 3, 0, static_cast<word>(asked), 0, {a, b, c}};
  exchange(request);
  --services_open_;
  return request.values[0];
}

void conversation::unwind() {
  if (peer->is_over()) return;
  wire::message request{wire::verb::unwind, 0, 0, 0, open_call_, {}};
  services_open_ = 1;
  exchange(request);
}

bool conversation::was_heard() const {
  return line_ != nullptr && peer->arena.memory.is_mapped() && line_->link.calls_begun.load() == line_->sent;
}

void conversation::open_pages(const region::piece& taken) {
  if (ask_for(wire::service::open_pages, peer->arena_address + taken.offset,
              std::max(taken.size, arch::page_size)) != 0)
    throw breach{violation_kind::crash, "its helper cannot open more shared memory. Raise vm.max_map_count"};
}

room conversation::take_room(std::size_t size, placement where) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  const region::piece taken = peer->arena.take(
      where == placement::packed || where == placement::stable ? size : std::max(size, arch::page_size));
  if (taken.size == 0)
    throw unsupported{
        fmt::format("there is no shared memory for a copy of {} bytes. {}", size, os::advice_on_mapping())};
  if (taken.is_new) {
    open_pages(taken);
    peer->arena.share_rest_of_page(taken);
  }
  const std::size_t start = taken.offset + (where == placement::before_guard ? taken.size - size : 0);
  return {peer->arena.memory.at(start), {peer->arena_address + start}, size, 0,
          peer->lifetime.get(),         {taken.offset, taken.size}};
}

block conversation::copy_of(std::string_view text) {
  const room made = conversation::take_room(text.size() + 1, placement::packed);
  made.bytes[text.copy(reinterpret_cast<char*>(made.bytes), text.size())] = {};
  return block{made};
}

const conversation::page& conversation::page_at(word address) {
  constexpr std::size_t most_pages = 256;
  address = round_down(address, arch::page_size);
  if (const auto known = pages_.find(address); known != pages_.end()) return known->second;
  const block carrier = allocate(arch::page_size);
  ask_for(wire::service::copy, carrier.address.bits, address, arch::page_size);
  if (pages_.size() == most_pages) pages_.clear();
  return *static_cast<page*>(std::memcpy(&pages_[address], carrier.bytes, arch::page_size));
}

void conversation::read(void* to, word from, std::size_t size) {
  read_in_pieces(from, size, [&](const std::byte* piece, std::size_t done, std::size_t count) {
    std::memcpy(static_cast<std::byte*>(to) + done, piece, count);
  });
}

word conversation::read_word(word from) {
  word value = 0;
  read(&value, from, sizeof value);
  return value;
}

std::string conversation::read_text(word from, std::size_t limit) {
  std::string text;
  for (;;) {
    const word next = from + text.size();
    const std::size_t room = arch::page_size - next % arch::page_size;
    const auto* piece = reinterpret_cast<const char*>(page_at(next).data()) + next % arch::page_size;
    const std::size_t size = strnlen(piece, room);
    text.append(piece, size);
    if (text.size() > limit) bad_result("it gave a string of more than {} bytes", limit);
    if (size < room) return text;
  }
}

void conversation::write(word to, std::string_view bytes) {
  if (bytes.empty()) return;
  const block carrier = allocate(bytes.size());
  std::memcpy(carrier.bytes, bytes.data(), bytes.size());
  ask_for(wire::service::copy, to, carrier.address.bits, bytes.size());
  forget_reads();
}

void conversation::inspect(word start, std::size_t size) {
  if (peer->has_sanitizer) ask_for(wire::service::inspect, start, size);
}

int conversation::give_descriptor(int descriptor) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  // They arrive in order, on one socket for all threads.
  const os::locked lock{peer->descriptor_mutex};
  if (peer->send_descriptor(descriptor)) return static_cast<int>(ask_for(wire::service::receive_descriptor));
  if (errno == EBADF) return -1;
  throw breach{violation_kind::crash, "its helper takes no descriptors", 0, {}, peer->has_exited()};
}

void conversation::on_callback(wire::message& /*message*/) { bad_result("it called back outside a call"); }

}  // namespace compart::detail::remote
