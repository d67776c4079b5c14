// How a call to a helper ends: with its result, with another attempt, or as a violation.

#include <compart/marshal/arguments.hpp>

#include "call.hpp"
#include "homes.hpp"
#include "reports.hpp"
#include "sealed/sealed.hpp"

namespace compart::detail::remote {

namespace {

// A slow thread can lose many helpers in a row to other calls, so one whose failure would end the process is
// given longer.
constexpr int most_tries = 10, most_tries_if_fatal = 200;

bool has_lost_handle(ledger& ledger, const library_call& call) {
  bool found = false;
  for (const used_handle& each : ledger.handles()) {
    const remote_handle* known = remote_part_of(each.record);
    if (known == nullptr || !each.record->is_poisoned()) continue;
    const role part = each.what->means.part;
    if (part == role::uses) revive(*call.path.function.bound->owner, *each.record);
    // One that a refusal has poisoned is sound, and only the library can free it.
    const remote_resources* held = remote_resources_of(*each.record);
    found |= part == role::destroys
                 ? known->is_lost() || known->is_still_in_use || (held != nullptr && held->is_damaged)
                 : each.record->is_poisoned();
  }
  return found;
}

// A struct that the application owns may be passed to a helper that has never seen it.
bool works_without_state(const signature& type) {
  const field* handle = type.find_handle([](const shape&) { return true; });
  return type.ignores_poison && handle != nullptr && !handle->means.layout->library_owned;
}

// For the functions that must work on a poisoned handle, whose library is gone.
[[gnu::cold]] ending answer_from_memory(ledger& ledger, result_words& result) {
  const signature& type = *ledger.function;
  handle_record* known = ledger.first_handle() != nullptr ? ledger.first_handle()->record : nullptr;
  if (!type.ignores_poison || works_without_state(type) || remote_part_of(known) == nullptr)
    return ending::failed;
  for (const field& item : type.parameters) {
    const shape& means = item.means;
    const word value = ledger.values[item.index];
    if (means.is == kind::callback && !means.called->returns) known->error_jump = {value, means.called};
    if (means.is == kind::record && means.way == flow::out && value != 0)
      std::memset(bytes_at(value), 0, means.layout->size);
  }
  result = {type.result.means.is == kind::jump_buffer ? known->jump_buffer()
                                                      : remote_part_of(known)->last_answers[type.name],
            0};
  ledger.close();
  return ending::returned;
}

[[gnu::cold]] ending on_refusal(ledger& ledger, const library_call& call, const unsupported& error) {
  static_cast<helper_call&>(*ledger.state).note_refusal(error);
  // In the middle of a callback, the helper is waiting for an answer.
  ledger.state->abandon();
  poison(ledger);
  if (!can_tell_failure(ledger) || !call.compartment.fails_calls())
    os::die("{} cannot be made in {}: {}.", call.type.name, place_of(call.compartment.kind), error.why);
  if (process().violations->limiter.admits())
    os::say("{} fails, since it cannot be made in {}: {}.", call.type.name, place_of(call.compartment.kind),
            error.why);
  return ending::failed;
}

// A call that has done nothing yet loses nothing by a helper's death. One that cannot fail would end the
// process, so it is repeated even if it had begun.
[[gnu::cold]] ending on_breach(ledger& ledger, const library_call& call, program& code,
                               const breach& first_account) {
  auto& made = static_cast<helper_call&>(*ledger.state);
  breach found = made.best_account(first_account);
  found.is_sealed = code.is_sealed();
  if (found.variant.empty()) found.variant = made.peer->variant_name;
  const bool is_first_to_know = made.peer->distrust(found, made.number_of_handles());
  code.forget(*made.peer);
  if (const loan* passed = ledger.loan_before(found.address); passed != nullptr && passed->is.cut)
    return on_refusal(
        ledger, call,
        {"its output outgrew the shared memory. Raise the hard RLIMIT_AS (ulimit -v), or RLIMIT_FSIZE"});
  os::text<320> place;
  ledger.explain(found.address, place);
  found.what += place.c_str();

  const bool can_be_told =
      can_tell_failure(ledger) || (call.made_by == caller::library && can_fail_call(ledger.frame->outer));
  const bool repeats = call.tries < (can_be_told ? most_tries : most_tries_if_fatal) && found.is_bystander &&
                       ledger.handle_count == 0 && made.can_be_repeated(!can_be_told);
  level& frame = *ledger.frame;
  poison(ledger);
  if (code.is_sealed() && ledger.resources != nullptr) {
    remote_resources& held = made.remote_part(*ledger.resources);
    // Two threads may fail with one handle.
    if (!held.is_damaged.exchange(true)) held.keep(nullptr);
  }
  if (repeats) ledger.close();
  const handlers_allowed for_the_hook;
  if (is_first_to_know || (!repeats && !can_be_told))
    report(frame, call.path.function.site, call.compartment.fails_calls(), found, repeats || can_be_told);
  return repeats ? ending::again : ending::failed;
}

std::shared_ptr<helper> helper_of(program& code) try {
  const os::errno_keeper keeper;
  return code.running_helper();
} catch (const std::runtime_error& error) {
  os::die("{} is set to run in {}, but {}.", code.library_name, place_of(code.kind), error.what());
}

// Apart from the rest, since a callback may leave by longjmp, which skips destructors.
bool begin_attempt(ledger& ledger, const library_call& call, program& code) {
  if (auto* begun = static_cast<begun_call*>(ledger.state)) {
    code.new_call(ledger, call, std::move(begun->in))->go_on_along(*begun->on);
    return true;
  }
  std::shared_ptr<helper> running = code.is_sealed() ? home_of_call(ledger, call) : nullptr;
  const bool has_home = running != nullptr;
  if (!has_home) running = helper_of(code);
  if (has_home || call.instance == 0 || call.instance == ~running->number)
    return code.new_call(ledger, call, std::move(running)) != nullptr;
  if (call.tries > most_tries_if_fatal)
    os::die("{} cannot be given its settings, since its helper keeps ending.", code.library_name);
  ledger.close();
  return false;
}

}  // namespace

word helper_backend::instance(const compartment& /*copy*/) const {
  const handlers_postponed whole;
  return ~helper_of(program_)->number;
}

crossing helper_backend::short_cut_for(const signature& type) const {
  const bool has_only_numbers = (type.parameters.pointers | type.parameters.foreign) == 0 &&
                                type.result.type.is != type_facts::category::pointer;
  return program_.is_sealed() && has_only_numbers ? sealed::cross_with_numbers : nullptr;
}

ending helper_backend::attempt(level& frame, const library_call& call, result_words& result) const {
  open_pages_between();
  ledger& ledger = open_ledger(frame, call.type, call.made_by, call.arguments);
  if (has_lost_handle(ledger, call) && !works_without_state(call.type))
    return answer_from_memory(ledger, result);

  const handlers_postponed until_it_waits;
  if (!begin_attempt(ledger, call, program_)) return ending::again;
  ending end = ending::failed;
  try {
    result = static_cast<helper_call&>(*ledger.state).make();
    const os::errno_keeper keeper;
    ledger.close();
    return ending::returned;
  } catch (const breach& found) {
    end = on_breach(ledger, call, program_, found);
  } catch (const unsupported& error) {
    end = on_refusal(ledger, call, error);
  } catch (const lost_handle&) {  // NOLINT(bugprone-empty-catch): it fails as one that was lost earlier
  }
  return end == ending::failed ? answer_from_memory(ledger, result) : end;
}

}  // namespace compart::detail::remote
