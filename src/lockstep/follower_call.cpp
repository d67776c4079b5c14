// What a follower is given, and what it may ask for.

#include "follower_call.hpp"

#include <compart/arch/cpu.hpp>
#include COMPART_DETAIL_CALLBACK_STUBS
#include <compart/marshal/callback_registry.hpp>

#include <compart/marshal/function.hpp>

#include "helper/incoming.hpp"

namespace compart::detail::remote {

follower_call::follower_call(follower& who, const lockstep& group, const call_plan& planned)
    : conversation{who.process, process().helper_milliseconds * os::millisecond},
      who_{who},
      group_{group},
      planned_{planned} {
  const os::locked lock{peer->lines_mutex};
  channel_line*& twin = who.lines[planned.leaders_line];
  if (twin == nullptr) {
    twin = &process_of(*peer).add_line(wait_);
    // A thread that only checks should leave the cores to those that work.
    if (group.is_selective) twin->pace.limit_to(pacing::freedom::only_sleeps);
  }
  line_ = channel_ = twin;
}

word follower_call::translated(word leaders) const {
  const word stub = leaders - group_.leader_stubs;
  const word stubs_size = arch::callback_stub_size * arch::callback_stub_count;
  return stub < stubs_size ? peer->stubs + stub : who_.pointers(leaders);
}

// By value: no number that the application passes is the address of something in the leader.
std::string follower_call::with_pointers_translated(std::string_view bytes) const {
  std::string own{bytes};
  for (std::size_t offset = 0; offset + sizeof(word) <= own.size(); offset += sizeof(word))
    store_word(&own[offset], translated(load_word(&own[offset])));
  return own;
}

void follower_call::put(word address, std::string_view bytes, bool holds_pointers) {
  if (peer->is_over()) throw peer->cause_of_death(false);
  auto* place =
      reinterpret_cast<char*>(process_of(*peer).arena.reach(address - peer->arena_address, bytes.size()));
  holds_pointers ? with_pointers_translated(bytes).copy(place, bytes.size())
                 : bytes.copy(place, bytes.size());
}

void follower_call::write_as_leader(word address, std::string_view bytes, bool holds_pointers) {
  write(translated(address), holds_pointers ? std::string_view{with_pointers_translated(bytes)} : bytes);
}

void follower_call::serve_as_leader(wire::service asked, word argument, word pointer_made) {
  const word own = ask_for(asked, translated(argument));
  if (pointer_made != 0)
    who_.pointers.add(pointer_made, own,
                      planned_.handle_scope != 0 ? planned_.handle_scope : planned_.call_scope);
}

void follower_call::note_inside(word start, std::size_t offset) {
  who_.pointers.add(start + offset, translated(start) + offset, planned_.call_scope);
}

void follower_call::open_leaders_pages() {
  const os::locked lock{who_.opening};
  for (const region::piece& each : group_.opened_since(who_.pieces_opened)) {
    open_pages(each);
    ++who_.pieces_opened;
  }
}

void follower_call::tell(wire::message sent) {
  if (const word last = std::exchange(line_->user, planned_.user); last != 0 && last != planned_.user)
    renew_line();
  open_leaders_pages();
  if (sent.says == wire::verb::call) sent.subject = planned_.targets[peer->rank];
  for (word& each : std::span{sent.values, sent.count}) each = translated(each);
  channel_->send(sent, wait_);
  is_running_ = true;
  is_asking_ = false;
}

void follower_call::leave_callback() {
  if (!is_asking_ || is_running_)
    throw breach{violation_kind::crash, "the application left a call that it was still in"};
  unwind();
}

// Versions differ in what they allocate, so hooks are not compared. The n-th allocation fails if the leader's
// did.
word follower_call::serve_hook(const signature& type) {
  word values[most_parameters] = {}, old = 0;
  read_arguments(type, heard_, values);
  type.parameters.for_each_pointer([&](const field& item) {
    if (item.means.is == kind::deallocation) old = values[item.index];
  });
  // The library may have been told that it owns a buffer of which it has only a copy.
  if (type.result.means.is != kind::allocation)
    return is_mirrored(old) ? 0 : ask_for(wire::service::release, old);
  if (refused_allocations.contains(++allocations_)) return 0;
  return ask_for(wire::service::reallocate, old,
                 std::max<std::size_t>(parameters_of(type, values).count(type.result.means.length), 1));
}

void follower_call::on_system_call(wire::message& message) {
  if (message.values[0] < wire::descriptors::first_relayed || !answer_without_file(message))
    conversation::on_system_call(message);
}

std::string follower_call::random_bytes(std::size_t size) {
  if (leaders_random_bytes.empty() || leaders_random_bytes.front().size() != size)
    return conversation::random_bytes(size);
  std::string bytes = std::move(leaders_random_bytes.front());
  leaders_random_bytes.pop_front();
  return bytes;
}

bool follower_call::is_same_request(const wire::message& wanted, std::string_view path) {
  if (heard_.says != wanted.says) return false;
  if (heard_.says == wire::verb::returned) return true;
  if (heard_.subject != wanted.subject) return false;
  if (heard_.says == wire::verb::callback) return true;
  if (heard_.subject != SYS_openat && heard_.subject != SYS_unlink)
    return heard_.values[0] == wanted.values[0];
  return read_text(heard_.values[heard_.subject == SYS_openat ? 1 : 0], PATH_MAX) == path;
}

void follower_call::hear(const wire::message& wanted, std::string_view path) {
  const callback_registry& registry = *process().callbacks;
  for (;;) {
    channel_->receive(heard_, wait_);
    is_running_ = false;
    is_asking_ = heard_.says != wire::verb::returned;
    forget_reads();
    if (is_same_request(wanted, path)) return;
    if (heard_.says == wire::verb::system_call && !is_relayed_transfer(heard_)) {
      on_system_call(heard_);
    } else if (heard_.says == wire::verb::callback && heard_.subject < registry.count &&
               is_allocator_hook(*registry.entries[heard_.subject].type)) {
      heard_.values[0] = serve_hook(*registry.entries[heard_.subject].type);
    } else {
      disagree(fmt::format("it {} where the leader {}", action_in(heard_), action_in(wanted)));
    }
    heard_.says = wire::verb::answer;
    heard_.count = 1;
    heard_.detail = 0;
    channel_->send(heard_, wait_);
    is_running_ = true;
  }
}

std::string follower_call::action_in(const wire::message& said) {
  const callback_registry& registry = *process().callbacks;
  if (said.says == wire::verb::returned) return "returned";
  if (said.says == wire::verb::system_call)
    return "made the system call " + name_of_system_call(said.subject);
  return fmt::format("called {}",
                     said.subject < registry.count ? registry.entries[said.subject].type->name : "back");
}

std::optional<breach> follower_call::pending_finding() try {
  wait_.time_left = std::min(wait_.time_left, os::second);
  if (is_running_) hear({wire::verb::returned, 0, 0, 0, 0, {}});
  return std::nullopt;
} catch (const breach& found) {
  if (found.kind != violation_kind::sanitizer || found.is_bystander) return std::nullopt;
  return found;
}

}  // namespace compart::detail::remote
