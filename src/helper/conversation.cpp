#include "conversation.hpp"

#include <compart/marshal/function.hpp>

namespace compart::detail::remote {

conversation::conversation(std::shared_ptr<helper> other, os::nanoseconds time_limit)
    : peer{std::move(other)}, wait_{time_limit} {}

conversation::~conversation() {
  if (wait_.open_work != 0) line_->forget(wait_);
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

word conversation::number_of_this_thread() {
  static std::atomic<word> threads_seen;
  static thread_local const word own = ++threads_seen;
  return own;
}

line& conversation::find_line() {
  if (peer->is_over()) throw peer->cause_of_death(false);
  const pid_t self = gettid();
  const word user = number_of_this_thread();
  const os::locked lock{peer->lines_mutex};
  const auto is_free = [](const line& each) { return !each.is_busy; };
  for (line* each : peer->lines) {
    if (is_free(*each) && each->user == user) return *each;
  }
  // Asking whether a thread lives is a system call, so each newcomer looks at only a few until there is no
  // more room.
  const std::size_t count = peer->lines.size();
  for (std::size_t left = count == wire::most_channels - 1 ? count : std::min<std::size_t>(count, 16);
       left != 0; --left) {
    line& each = *peer->lines[peer->lines_checked++ % count];
    if (!is_free(each) || (each.owner != self && tgkill(getpid(), each.owner, 0) == 0)) continue;
    each.owner = self;
    each.user = user;
    each.has_new_user = true;
    return each;
  }
  if (count == wire::most_channels - 1)
    throw unsupported{fmt::format("more than {} threads use one copy of the library", count)};
  line& added = peer->add_line(wait_);
  peer->lines.push_back(&added);
  added.owner = self;
  added.user = user;
  return added;
}

void conversation::serve_saved_callbacks(line& used, const wire::message& later) {
  wire::saved_callbacks saved;
  used.take_saved(saved);
  if (saved.count == 0) return;
  if (services_open_ != 0) bad_result("it spoke out of turn");
  has_returned_ = later.says == wire::verb::returned;
  for (const wire::saved_callbacks::callback& each : std::span{saved.all, saved.count}) {
    wire::message call{wire::verb::callback, 0, later.error_number, each.stub, 0, {}};
    std::ranges::copy(each.values, call.values);
    if (!may_be_saved(call)) bad_result("it spoke out of turn");
    on_callback(call);
  }
  has_returned_ = false;
}

// No frame from here to a callback may own anything, since the callback may leave by longjmp.
void conversation::exchange(wire::message& message) {
  line& used = own_line();
  const word number = wire::number_of_request(used.sent + 1);
  if (message.says == wire::verb::call && open_call_ == 0) open_call_ = number;
  for (;;) {
    if (peer->is_over()) throw peer->cause_of_death(false);
    used.take_turn(message, wait_);
    serve_saved_callbacks(used, message);
    if (message.says == wire::verb::returned) return;
    forget_reads();
    if (message.says == wire::verb::callback && services_open_ == 0) {
      const bool is_saved_from_now = may_be_saved(message);
      on_callback(message);
      if (is_saved_from_now) message.subject |= wire::may_be_saved;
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

bool conversation::may_be_saved(const wire::message& callback) const {
  const callback_registry& registry = *process().callbacks;
  if (callback.subject >= registry.count || peer->is_variant() || peer->lifetime->checked != nullptr)
    return false;
  const signature& type = *registry.entries[callback.subject].type;
  // A handle may be gone by then.
  const auto needs_library = [](const field& item) {
    return item.means.is != kind::user_data && item.means.is != kind::deallocation;
  };
  return frees_blocks(type) && type.result.type.is == type_facts::category::nothing &&
         type.parameters.count <= wire::saved_callbacks::most_arguments &&
         !type.parameters.any(needs_library);
}

void conversation::unwind() {
  if (peer->is_over() || has_returned_) return;
  wire::message request{wire::verb::unwind, 0, 0, 0, open_call_, {}};
  services_open_ = 1;
  exchange(request);
}

void conversation::open_pages(const piece_pool::piece& taken) {
  if (ask_for(wire::service::open_pages, peer->arena_address + taken.offset,
              std::max(taken.size, arch::page_size)) != 0)
    throw breach{violation_kind::crash, "its helper cannot open more shared memory. Raise vm.max_map_count"};
}

room conversation::take_room(std::size_t size, placement where) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  piece_pool& pool = peer->rooms();
  const piece_pool::piece taken = pool.take(
      where == placement::packed || where == placement::stable ? size : std::max(size, arch::page_size));
  if (taken.size == 0)
    throw unsupported{
        fmt::format("there is no shared memory for a copy of {} bytes. {}", size, os::advice_on_mapping())};
  if (taken.is_new) {
    open_pages(taken);
    pool.share_rest_of_page(taken);
  }
  const std::size_t start = taken.offset + (where == placement::before_guard ? taken.size - size : 0);
  return {pool.at(start),       {peer->arena_address + start}, size, 0,
          peer->lifetime.get(), {taken.offset, taken.size}};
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
  if (peer->nearby != nullptr) return peer->nearby->read(to, from, size);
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
  if (peer->nearby != nullptr) {
    text.resize(text_size(from, limit) - 1);
    read(text.data(), from, text.size());
    return text;
  }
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

std::size_t conversation::text_size(word from, std::size_t limit) {
  if (peer->nearby == nullptr) return read_text(from, limit).size() + 1;
  const std::size_t length = peer->nearby->length_of(from, limit + 1);
  if (length > limit) bad_result("it gave a string of more than {} bytes", limit);
  return length + 1;
}

void conversation::write(word to, std::string_view bytes) {
  if (bytes.empty()) return;
  if (peer->nearby != nullptr) return peer->nearby->write(to, bytes);
  const block carrier = allocate(bytes.size());
  std::memcpy(carrier.bytes, bytes.data(), bytes.size());
  ask_for(wire::service::copy, to, carrier.address.bits, bytes.size());
  forget_reads();
}

void conversation::inspect(word start, std::size_t size) {
  if (peer->has_sanitizer) ask_for(wire::service::inspect, start, size);
}

void conversation::on_callback(wire::message& /*message*/) { bad_result("it called back outside a call"); }

}  // namespace compart::detail::remote
