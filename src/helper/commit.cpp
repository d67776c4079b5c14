// What stays with the handles of a call that has succeeded.

#include <compart/gate/recipe.hpp>

#include "call.hpp"
#include "lockstep/lockstep.hpp"
#include "program.hpp"

namespace compart::detail::remote {
namespace {

template <class Match>
loan_list take(loan_list& loans, Match match) {
  loan_list taken;
  for (auto next = loans.begin(); next != loans.end();) {
    if (const auto each = next++; match(*each)) taken.splice(taken.end(), loans, each);
  }
  return taken;
}

}  // namespace

void remote_call::commit(word result) {
  for (const lent_descriptor& each : lent_descriptors_) {
    if (!each.is_kept && each.in_helper >= 0 && each.in_helper < wire::descriptors::first_relayed)
      ask_for(wire::service::close_descriptor, static_cast<word>(each.in_helper));
  }
  for (const word each : freed_) {
    for (const used_handle& used : handles_)
      used.state->shared->mirrors.remove_if([&](const mirror_group& group) { return group.root == each; });
  }
  const bool is_made = created_.state != nullptr && created_.state->address != 0 && !type_.failed(result);
  drop_early_route();
  if (is_made) {
    // Its owner has dropped the one that was there, perhaps with the pool that its hooks drew on.
    if (const handle_pointer stale = remote_handle::at(created_.state->own_address);
        stale != nullptr && stale != created_.state)
      end_handle_in_helper(*stale);
    remote_handle::list(created_.state);
    commit_to(*created_.state, created_.what->means, result);
  } else if (created_.state != nullptr) {
    followers.forget_handle(created_.state->number);
    created_.state->end();
  } else if (!handles_.empty() && handles_.front().what->means.part != role::destroys &&
             handles_.front().state->is_listed) {
    commit_to(*handles_.front().state, handles_.front().what->means, result);
  } else if (handles_.empty() && !grants_.empty()) {
    const os::locked lock{peer->lines_mutex};
    for (const grant& each : grants_) {
      if (each.what->means.is == kind::callback && each.is_kept)
        peer->loose_callbacks[each.what] = each.value;
    }
  }
  for (const grant& each : grants_) close_stream(each);
  for (const used_handle& each : handles_) {
    if (each.what->means.part == role::destroys && !each.what->means.survives(result))
      end_handle_in_helper(*each.state);
  }
}

void remote_call::end_handle_in_helper(remote_handle& ended) {
  if (ended.home == peer->lifetime) {
    for (const grant& each : std::exchange(ended.grants, {})) close_stream(each);
    followers.forget_handle(ended.number);
    for (const auto& [stand_in, each] : ended.shared.use_count() == 1
                                            ? std::exchange(ended.shared->hooked, {})
                                            : decltype(holdings::hooked){}) {
      ended.home->hook_bytes -= each.size;
      ask_for(wire::service::release, stand_in);
    }
  }
  ended.end();
}

void remote_call::commit_to(remote_handle& subject, const shape& means, word result) {
  const bool failed = type_.failed(result);
  std::erase_if(subject.kept, [&](const auto& each) {
    const auto is_done = [&](const lent_memory& lent) { return lent.what == each.first && lent.is_finished; };
    return each.first->means.finished != no_sibling &&
           ((means.part == role::resets && !failed) || std::ranges::any_of(loans_, is_done));
  });
  keep_pending_input(subject);
  keep_answers(subject);
  if (failed) return keep_grants(subject, true);
  for (const used_handle& origin : handles_) {
    if (origin.what->index != means.origin || origin.state.get() == &subject) continue;
    subject.pins_buffers = origin.state->pins_buffers;
    for (const auto& [what, loans] : origin.state->kept) subject.kept[what] = loans;
    std::ranges::copy_if(origin.state->grants, std::back_inserter(subject.grants),
                         [](const grant& each) { return each.stream == 0; });
  }
  keep_loans(subject);
  keep_grants(subject, false);
  if (means.has_notes) means.take_notes(arguments{values_, result}, find_handle(subject.own_address)->notes);
  if (const int pins = means.may_pin ? means.pins(arguments{values_, result}) : -1; pins >= 0)
    subject.pins_buffers = pins > 0;
}

void remote_call::keep_loans(remote_handle& subject) {
  for (const lent_descriptor& each : lent_descriptors_) {
    if (each.is_kept) subject.descriptor = each;
  }
  for (const field& item : type_.parameters) {
    const shape& means = item.means;
    const auto came_through = [&](const lent_memory& each) {
      return each.argument == &item && (means.finished == no_sibling || each.what == &item);
    };
    if (means.stays_in_place) handles_.back().state->shared->standing[&item] = take(loans_, came_through);
    if (!means.is_kept || means.is == kind::handle) continue;
    loan_list taken = take(loans_, came_through);
    subject.kept.erase(&item);
    if (!taken.empty()) subject.kept[&item] = std::make_shared<loan_list>(std::move(taken));
  }
}

void remote_call::keep_answers(remote_handle& subject) {
  for (auto found = loans_.end(); (found = std::ranges::find_if(loans_, [](const lent_memory& each) {
                                     return each.is_answer && each.argument->means.is_kept;
                                   })) != loans_.end();) {
    const field* answer = found->argument;
    subject.kept[answer] = std::make_shared<loan_list>(
        take(loans_, [&](const lent_memory& each) { return each.argument == answer; }));
  }
}

void remote_call::keep_grants(remote_handle& subject, bool only_answers) {
  bool has_user_data = false;
  for (grant& each : grants_) {
    if (!each.is_kept || (only_answers && !each.is_answer)) continue;
    const shape& means = each.what->means;
    has_user_data |= means.is == kind::user_data;
    if (means.is == kind::callback && means.called->handles_errors) {
      handle_record& known = *find_handle(subject.own_address);
      (means.called->returns ? known.error_handler : known.error_jump) = {each.value, means.called};
    }
    // The one that it replaces takes its place here, and any stream of that is closed.
    const auto earlier = std::ranges::find(subject.grants, each.what, &grant::what);
    each = std::exchange(
        earlier != subject.grants.end() ? *earlier : subject.grants.emplace_back(grant{each.what, 0, false}),
        each);
  }
  if (has_user_data && call_.compartment.fails_calls()) remember_getters(subject);
}

// An error handler asks for its user data when the helper is gone.
void remote_call::remember_getters(remote_handle& subject) {
  // The call's own slot keeps the whole table alive.
  const auto& whole = *reinterpret_cast<const table*>(address_of(&call_.route) -
                                                      table::offset_of(call_.function.bound->index));
  for (const slot& each : whole.slots) {
    const signature& getter = *each.type;
    if (!getter.ignores_poison || getter.result.means.is != kind::user_data || getter.parameters.count != 1 ||
        std::strcmp(getter.parameters.items[0].means.layout->name, subject.layout.name) != 0)
      continue;
    const auto place = std::ranges::find_if(each.destinations, [&](const destination& other) {
      return other.copy->compartment.remote == &program_;
    });
    if (place->target == nullptr) continue;
    wire::message request{wire::verb::call, 1, 0, program_.address_of_target(peer, place->target), 0,
                          {subject.address}};
    exchange(request);
    const bool is_granted = std::ranges::any_of(subject.grants, [&](const grant& given) {
      return given.what->means.is == kind::user_data && given.value == request.values[0];
    });
    subject.last_answers[each.name] = is_granted ? request.values[0] : 0;
  }
}

// Without this, draining a large input through a small output would copy it again for every call.
void remote_call::keep_pending_input(remote_handle& subject) {
  const auto pending = std::ranges::find_if(loans_, [](const lent_memory& each) {
    return each.what->means.moves != cursor::none && !each.is_written && each.copy.bytes != nullptr &&
           (each.used != 0 || each.is_carried_over) && each.size - each.used > input_lookahead;
  });
  if (pending == loans_.end()) return;
  pending->original += pending->used;
  pending->view += pending->used;
  pending->bytes += pending->used;
  pending->size -= pending->used;
  subject.pending_input.clear();
  subject.pending_input.splice(subject.pending_input.end(), loans_, pending);
}

}  // namespace compart::detail::remote
