#include "leader_call.hpp"

#include <compart/marshal/function.hpp>

#include "helper/program.hpp"

namespace compart::detail::remote {

// Steps that wait in the queue keep it alive.
struct leader_call::shared_part {
  const call_plan planned;
  std::deque<follower_call> calls{};
};

leader_call::leader_call(ledger& records, const library_call& call, program& code,
                         std::shared_ptr<helper> leader, bool may_differ)
    : helper_call{records, call, code, std::move(leader)},
      group_{static_cast<lockstep&>(*peer->group)},
      may_differ_{may_differ} {}

leader_call::~leader_call() {
  if (followers_ != nullptr)
    group_.tidy([scope = followers_->planned.call_scope](follower& who) { who.pointers.forget(scope); });
}

template <class Step>
void leader_call::each(std::string_view bytes, Step step) {
  if (followers_ == nullptr) return;
  group_.run({followers_->planned.site, followers_->planned.fails_calls}, bytes,
             [part = followers_, step](follower& who, std::string_view same) {
               step(part->calls[who.process->rank - 1], same);
             });
}

bool leader_call::comes_from_hook() const {
  for (const level* outer = ledger_.frame->outer; outer != nullptr; outer = outer->outer) {
    const ledger* its = ledger_in(outer);
    if (its != nullptr && its->memory != nullptr && its->memory->address_space == address_space &&
        static_cast<const leader_call*>(its->state)->is_in_hook_)
      return true;
  }
  return false;
}

void leader_call::before_lending() {
  // The followers serve their own hooks, so they are not in this one, and have nothing that it was given.
  if (comes_from_hook()) return;
  const remote_handle* subject = remote_part_of(ledger_.subject_record());
  call_plan planned{call_.path.function.site,
                    call_.type,
                    call_.compartment.fails_calls(),
                    may_differ_,
                    subject != nullptr ? subject->number : 0,
                    new_number(),
                    &own_line(),
                    own_line().user};
  for (const std::shared_ptr<helper>& member : with_group(peer))
    planned.targets[member->rank] = code_.address_of_target(member, call_.target);
  auto made = std::make_shared<shared_part>(shared_part{planned});
  for (follower& who : group_.members) made->calls.emplace_back(who, group_, made->planned);
  followers_ = std::move(made);
}

void leader_call::run(wire::message& request) {
  each({}, [=](follower_call& own, std::string_view) { own.tell(request); });
  helper_call::run(request);
  each({}, [result = result_words{request.values[0], request.values[1]}](
               follower_call& own, std::string_view) { own.expect_result(result); });
}

void leader_call::before_commit() {
  if (call_.type.find_handle([](const shape& means) { return means.part == role::destroys; }) != nullptr)
    group_.await();
}

void leader_call::answer(const wire::message& answered) {
  wire::message sent = answered;
  sent.says = wire::verb::answer;
  sent.detail = 0;
  each({}, [=](follower_call& own, std::string_view) { own.tell(sent); });
}

// Versions differ in what they allocate, so each follower serves its own allocator hooks.
void leader_call::on_callback(wire::message& message) {
  const signature& type = *callback_in(message).type;
  if (is_allocator_hook(type)) {
    is_in_hook_ = true;
    helper_call::on_callback(message);
    is_in_hook_ = false;
    if (type.result.means.is == kind::allocation && (++hook_allocations_, message.values[0] == 0))
      each({}, [ordinal = hook_allocations_](follower_call& own, std::string_view) {
        own.refused_allocations.insert(ordinal);
      });
    return;
  }
  each({}, [&type, message](follower_call& own, std::string_view) { own.expect_callback(type, message); });
  helper_call::on_callback(message);
  answer(message);
}

void leader_call::note_effect(const wire::message& call, std::string_view path) {
  helper_call::note_effect(call, path);
  each(path, [=](follower_call& own, std::string_view same) { own.expect_system_call(call, same); });
  followers_await_answer_ = true;
}

void leader_call::on_system_call(wire::message& message) {
  helper_call::on_system_call(message);
  message.count = 1;
  if (std::exchange(followers_await_answer_, false)) answer(message);
}

void leader_call::unwind() {
  if (peer->is_over()) return;
  helper_call::unwind();
  each({}, [](follower_call& own, std::string_view) { own.leave_callback(); });
}

std::string leader_call::random_bytes(std::size_t size) {
  std::string bytes = helper_call::random_bytes(size);
  each(bytes, [](follower_call& own, std::string_view same) { own.leaders_random_bytes.emplace_back(same); });
  return bytes;
}

void leader_call::note_given(library_address place, std::string_view content, bool holds_pointers) {
  each(content,
       [=](follower_call& own, std::string_view same) { own.put(place.bits, same, holds_pointers); });
}

void leader_call::note_taken(const taken_data& data) {
  using form = taken_data::form;
  const field& what = data.what;
  const bool holds_structs = data.is == form::structs || (data.is == form::bytes && what.means.has_record &&
                                                          what.means.behind != indirection::array);
  const record* type = data.type != nullptr ? data.type : what.means.layout;
  each(data.content, [=, &what, is = data.is, start = data.start.bits, offset = data.offset](
                         follower_call& own, std::string_view same) {
    if (holds_structs) return own.expect_structs(*type, start, offset, same);
    if (is == form::pointer) return own.expect_pointer(what, start, offset, load_word(same.data()));
    is == form::text ? own.expect_text(what, start, same) : own.expect_bytes(what, start, offset, same);
  });
}

void leader_call::write(const field& what, library_address to, std::string_view content,
                        bool holds_pointers) {
  each(content, [=](follower_call& own, std::string_view same) {
    own.write_as_leader(to.bits, same, holds_pointers);
  });
  helper_call::write(what, to, content, holds_pointers);
}

void leader_call::repeat_service(wire::service asked, word argument, word pointer_made) {
  each({}, [=](follower_call& own, std::string_view) { own.serve_as_leader(asked, argument, pointer_made); });
}

void leader_call::release_result(library_address block) {
  repeat_service(wire::service::release, block.bits);
  helper_call::release_result(block);
}

library_address leader_call::place_within(library_address start, std::size_t offset) {
  each({}, [=](follower_call& own, std::string_view) { own.note_inside(start.bits, offset); });
  return start + offset;
}

library_address leader_call::open_stream(int number) {
  const library_address stream = helper_call::open_stream(number);
  repeat_service(wire::service::open_stream, static_cast<word>(number), stream.bits);
  return stream;
}

void leader_call::close_stream(library_address stream) {
  repeat_service(wire::service::close_stream, stream.bits);
  helper_call::close_stream(stream);
}

void leader_call::forget_handle(handle_record& ended) {
  helper_call::forget_handle(ended);
  if (const remote_handle* known = remote_part_of(&ended))
    group_.tidy([scope = known->number](follower& who) { who.pointers.forget(scope); });
}

breach leader_call::best_account(const breach& found) {
  if (followers_ == nullptr || group_.is_selective || found.is_bystander ||
      found.kind == violation_kind::sanitizer || found.kind == violation_kind::time_limit)
    return found;
  for (follower_call& own : followers_->calls) {
    if (std::optional<breach> finding = own.pending_finding()) return *finding;
  }
  return found;
}

}  // namespace compart::detail::remote
