// The course of a call, and what stays with its handles afterwards.

#include "call.hpp"

#include <bit>
#include <compart/gate/recipe.hpp>

#include "lockstep.hpp"
#include "program.hpp"

namespace compart::detail::remote {
namespace {

using passing = wire::call_form::passing;

passing passing_of(type_facts type) {
  if (type.is != type_facts::category::floating) return passing::integer;
  return type.size == sizeof(float) ? passing::single : passing::twice;
}

// Each half of a struct comes in a floating-point register if it holds nothing else.
passing passing_of_half(const field& result, std::size_t half) {
  const field_list fields = result.means.layout->fields;
  const bool is_floating = std::all_of(fields.items, fields.items + fields.count, [&](const field& item) {
    return item.offset / sizeof(word) != half || item.type.is == type_facts::category::floating;
  });
  return is_floating ? passing::twice : passing::integer;
}

template <class Match>
loan_list take(loan_list& loans, Match match) {
  loan_list taken;
  for (auto next = loans.begin(); next != loans.end();) {
    if (const auto each = next++; match(*each)) taken.splice(taken.end(), loans, each);
  }
  return taken;
}

}  // namespace

remote_call::remote_call(program& code, std::shared_ptr<helper> other, const continuation& call,
                         const word* arguments)
    : conversation{std::move(other), process().helper_milliseconds * os::millisecond},
      program_{code},
      call_{call},
      type_{call.function.type} {
  std::copy_n(arguments, type_.parameters.count, values_);
}

wire::call_form remote_call::form() const {
  wire::call_form made{};
  word parameters = 0;
  for (std::size_t index = 0; index < type_.parameters.count; ++index)
    parameters |= static_cast<word>(passing_of(type_.parameters.items[index].type)) << (2 * index);
  made.parameters = parameters & 0xFFFF'FFFF'FFFF;
  const bool is_struct = type_.result.type.is == type_facts::category::aggregate;
  made.first_result = is_struct ? passing_of_half(type_.result, 0) : passing_of(type_.result.type);
  made.has_second_result = is_struct && type_.result.type.size > sizeof(word);
  if (made.has_second_result) made.second_result = passing_of_half(type_.result, 1);
  if (takes_format(type_))
    made.ends_in = type_.is_variadic ? wire::call_form::tail::variable : wire::call_form::tail::list;
  return made;
}

remote_handle* remote_call::subject() const {
  if (created_.state != nullptr) return created_.state.get();
  return handles_.empty() ? nullptr : handles_.front().state.get();
}

holdings& remote_call::own_holdings() {
  if (remote_handle* owner = subject()) return *owner->shared;
  if (loose_holdings_ == nullptr) loose_holdings_ = std::make_unique<holdings>();
  return *loose_holdings_;
}

void remote_call::find_handles() {
  for_each_handle(type_, values_, caller::application, [&](const field& item, word address) {
    if (item.means.part == role::creates) return;
    handle_pointer known = remote_handle::at(address);
    // A struct that no helper knows may still be passed, and the library will say what it makes of it.
    if (known == nullptr && item.means.layout->library_owned)
      throw unsupported{fmt::format("{} is not a handle from its helper", label(item).c_str())};
    if (known == nullptr || (known->home != peer->lifetime && type_.ignores_poison)) return;
    if (known->home != peer->lifetime) throw breach{violation_kind::crash, "its helper ended", 0, {}, true};
    may_be_cancelled |= known->descriptor >= 0;
    handles_.push_back({&item, std::move(known)});
  });
  const field* made = created_handle(type_);
  if (made == nullptr || (made != &type_.result && values_[made->index] == 0)) return;
  created_ = {made, std::make_shared<remote_handle>(*made->means.layout, peer->lifetime)};
  for (const used_handle& each : handles_) {
    if (each.what->index == made->means.whole) created_.state->shared = each.state->shared;
  }
}

void remote_call::start_followers() {
  replay::plan planned{call_.function.site,
                       type_,
                       call_.rules.fails_calls(),
                       program_.may_differ_in(type_),
                       subject() != nullptr ? subject()->number : 0,
                       &own_line()};
  for (const std::shared_ptr<helper>& each : with_followers(peer))
    planned.targets[each->rank] = program_.address_of_target(each, call_.target);
  followers.start(peer->followers, planned);
}

bool remote_call::can_be_repeated(bool even_if_begun) const {
  if (has_called_back_) return false;
  if (even_if_begun || !is_sent_ || (is_unanswered_ && !was_heard())) return true;
  // Variants end far more often than a plain helper does, and the call at fault will fail again.
  return peer->is_variant() && (is_unanswered_ || std::ranges::none_of(loans_, [](const lent_memory& each) {
                                  return each.is_written && flows_in(each.what->means.way);
                                }));
}

result_words remote_call::make() {
  wire::message request;
  request.says = wire::verb::call;
  request.count = type_.parameters.count;
  request.error_number = errno;
  find_handles();
  request.subject = program_.address_of_target(peer, call_.target);
  request.form = std::bit_cast<word>(form());
  if (peer->followers != nullptr) start_followers();
  lend_arguments(request.values);
  show_new_loans();
  forget_reads();
  is_sent_ = is_unanswered_ = true;
  followers.call(request);
  exchange(request);
  followers.expect_result(request);
  is_unanswered_ = false;
  forget_reads();

  result_words result{request.values[0], request.values[1]};
  if (type_.result.type.is != type_facts::category::aggregate)
    result.first = extended(result.first, type_.result.type);
  if (type_.result.means.has_record && type_.result.type.is == type_facts::category::aggregate &&
      type_.result.means.layout->fields.pointers != 0)
    throw unsupported{"its result is a struct with pointers"};
  result.first = settle(result.first);
  if (type_.find_handle([](const shape& means) { return means.part == role::destroys; }) != nullptr)
    followers.await();
  commit(result.first);
  errno = request.error_number;
  return result;
}

void remote_call::commit(word result) {
  for (const int each : lent_descriptors_) ask_for(wire::service::close_descriptor, static_cast<word>(each));
  for (const word each : freed_) {
    for (const used_handle& used : handles_)
      used.state->shared->mirrors.remove_if([&](const mirror_group& group) { return group.root == each; });
  }
  const bool is_made = created_.state != nullptr && created_.state->address != 0 && !type_.failed(result);
  if (early_route_ != nullptr) process().routes->remove(*early_route_);
  destroy_route(std::exchange(early_route_, nullptr));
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
    const std::lock_guard lock{peer->lines_mutex};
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
  for (const field& item : std::span{type_.parameters.items, type_.parameters.count}) {
    const shape& means = item.means;
    const auto came_through = [&](const lent_memory& each) {
      return each.argument == &item && (means.finished == no_sibling || each.what == &item);
    };
    if (means.stays_in_place) handles_.back().state->shared->standing[&item] = take(loans_, came_through);
    if (means.is == kind::descriptor && means.is_kept)
      subject.descriptor = static_cast<int>(values_[item.index]);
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
  if (has_user_data && call_.rules.fails_calls()) remember_getters(subject);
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
    const auto place = std::ranges::find_if(
        each.destinations, [&](const destination& other) { return other.copy->rules.remote == &program_; });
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

void remote_call::give_up() {
  if (early_route_ != nullptr) process().routes->remove(*early_route_);
  destroy_route(std::exchange(early_route_, nullptr));
  if (loose_holdings_ != nullptr) loose_holdings_->return_hooked_blocks(*peer->lifetime);
  if (created_.state != nullptr && created_.state->shared.use_count() == 1)
    created_.state->shared->return_hooked_blocks(*peer->lifetime);
  if (created_.state != nullptr) created_.state->end();
  if (!handles_.empty()) handles_.front().state->is_spoilt = true;
}

void remote_call::abandon() noexcept try {
  if (early_route_ != nullptr) process().routes->remove(*early_route_);
  destroy_route(std::exchange(early_route_, nullptr));
  if (created_.state != nullptr) created_.state->end();
  if (!is_unanswered_) return;
  if (is_waiting_for_us()) return unwind();
  // The library is still at work, so what it was lent cannot be used again.
  for (lent_memory& each : loans_) each.copy.bytes = nullptr;
  for (const used_handle& each : handles_) {
    each.state->is_spoilt = each.state->is_still_in_use = true;
    each.state->shadow.bytes = nullptr;
  }
} catch (...) {
  peer->end();
}

}  // namespace compart::detail::remote
