#include "replay.hpp"

#include "follower_call.hpp"

namespace compart::detail::remote {

// Steps that wait in the queue keep it alive.
struct replay::shared_part {
  const plan planned;
  std::deque<follower_call> calls{};
};

word replay::new_scope() {
  static std::atomic<word> last;
  return ++last;
}

void replay::start(std::shared_ptr<lockstep> group, const plan& planned) {
  calls_ = std::make_shared<shared_part>(shared_part{planned});
  for (follower& each : group->members) calls_->calls.emplace_back(each, *group, calls_->planned);
  group_ = std::move(group);
}

replay::~replay() {
  if (group_ != nullptr)
    group_->tidy([scope = calls_->planned.call_scope](follower& each) { each.pointers.forget(scope); });
}

template <class Step>
void replay::each(std::string_view bytes, Step step) {
  if (group_ == nullptr) return;
  group_->run({calls_->planned.site, calls_->planned.fails_calls}, bytes,
              [part = calls_, step](follower& who, std::string_view same) {
                step(part->calls[who.process->rank - 1], same);
              });
}

void replay::put(word address, std::string_view bytes, bool holds_pointers) {
  each(bytes, [=](follower_call& own, std::string_view same) { own.put(address, same, holds_pointers); });
}

void replay::write(word address, std::string_view bytes, bool holds_pointers) {
  each(bytes, [=](follower_call& own, std::string_view same) {
    own.write_as_leader(address, same, holds_pointers);
  });
}

void replay::call(const wire::message& request) {
  if (group_ != nullptr) each({}, [=](follower_call& own, std::string_view) { own.tell(request); });
}

void replay::answer(const wire::message& answered) {
  call({wire::verb::answer, 1, answered.error_number, 0, 0, {answered.values[0]}});
}

void replay::unwind() {
  each({}, [](follower_call& own, std::string_view) { own.leave_callback(); });
}

void replay::ask_for(wire::service asked, word argument, word pointer_made) {
  each({}, [=](follower_call& own, std::string_view) { own.serve_as_leader(asked, argument, pointer_made); });
}

void replay::refuse_allocation(std::size_t ordinal) {
  each({}, [=](follower_call& own, std::string_view) { own.refused_allocations.insert(ordinal); });
}

void replay::offer_random_bytes(std::string_view bytes) {
  each(bytes, [](follower_call& own, std::string_view same) { own.leaders_random_bytes.emplace_back(same); });
}

void replay::note_inside(word start, std::size_t offset) {
  each({}, [=](follower_call& own, std::string_view) { own.note_inside(start, offset); });
}

void replay::forget_handle(word scope) {
  if (group_ != nullptr) group_->tidy([=](follower& each) { each.pointers.forget(scope); });
}

void replay::expect_result(const wire::message& returned) {
  each({}, [result = result_words{returned.values[0], returned.values[1]}](
               follower_call& own, std::string_view) { own.expect_result(result); });
}

void replay::expect_callback(const signature& type, const wire::message& callback) {
  each({}, [&type, callback](follower_call& own, std::string_view) { own.expect_callback(type, callback); });
}

void replay::expect_system_call(const wire::message& call, std::string_view path) {
  each(path, [=](follower_call& own, std::string_view same) { own.expect_system_call(call, same); });
}

void replay::expect_bytes(const field& what, word start, std::size_t offset, std::string_view bytes) {
  if (what.means.has_record) return expect_structs(*what.means.layout, start, offset, bytes);
  each(bytes, [=, &what](follower_call& own, std::string_view same) {
    own.expect_bytes(what, start, offset, same);
  });
}

void replay::expect_structs(const record& type, word start, std::size_t offset, std::string_view bytes) {
  each(bytes, [=, &type](follower_call& own, std::string_view same) {
    own.expect_structs(type, start, offset, same);
  });
}

void replay::expect_pointer(const field& what, word start, std::size_t offset, word pointer) {
  each({}, [=, &what](follower_call& own, std::string_view) {
    own.expect_pointer(what, start, offset, pointer);
  });
}

void replay::expect_text(const field& what, word start, std::string_view text) {
  each(text, [=, &what](follower_call& own, std::string_view same) { own.expect_text(what, start, same); });
}

void replay::await() {
  if (group_ != nullptr) group_->await();
}

breach replay::best_account(const breach& found) {
  if (group_ == nullptr || group_->is_selective || found.is_bystander ||
      found.kind == violation_kind::sanitizer || found.kind == violation_kind::time_limit)
    return found;
  for (follower_call& each : calls_->calls) {
    if (std::optional<breach> finding = each.pending_finding()) return *finding;
  }
  return found;
}

}  // namespace compart::detail::remote
