// How a call to a helper ends: with its result, with another try, or as a violation.

#include <compart/gate/recipe.hpp>

#include "call.hpp"
#include "program.hpp"
#include "reports.hpp"

namespace compart::detail::remote {
namespace {

enum class ending : std::uint8_t { returned, again, failed };

word first_handle(const signature& type, const word* arguments) {
  word first = 0;
  for_each_handle(type, arguments, caller::application, [&](const field& item, word address) {
    if (first == 0 && item.means.part != role::creates) first = address;
  });
  return first;
}

// One try at a call, with all that it owns on the heap, since a callback may leave by longjmp.
class attempt {
 public:
  attempt(program& code, level& frame, const continuation& call, const word* arguments)
      : program_{code}, frame_{frame}, call_{call}, arguments_{arguments} {}

  [[gnu::no_sanitize_address]] ending run(bool may_repeat, result_words& result) {
    const handlers_postponed until_it_waits;
    start();
    const os::on_longjmp jump{abandon, this};
    try {
      result = made_->make();
      const os::errno_keeper keeper;
      finish();
      return ending::returned;
    } catch (const breach& found) {
      return on_breach(made_->followers.best_account(found), may_repeat);
    } catch (const lost_handle&) {
      finish();
      return ending::failed;
    } catch (const unsupported& error) {
      return on_refusal(error);
    } catch (...) {
      abandon(this);
      throw;
    }
  }

  [[nodiscard]] bool can_fail() const {
    return can_tell_failure(call_.function.type, find_handle(first_handle(call_.function.type, arguments_)));
  }

 private:
  void start() try {
    const os::errno_keeper keeper;
    made_ = new remote_call{program_, program_.running_helper(), call_, arguments_};
  } catch (const std::runtime_error& error) {
    os::die("{} is set to run in a helper process, but {}.", program_.library_name, error.what());
  }

  void finish() { delete std::exchange(made_, nullptr); }

  static void abandon(void* pointer) {
    auto& self = *static_cast<attempt*>(pointer);
    const handlers_postponed whole;
    const os::errno_keeper keeper;
    if (self.made_ != nullptr) self.made_->abandon();
    self.finish();
  }

  // A call that has done nothing yet loses nothing by a helper's death. One that cannot fail would end the
  // process, so it is repeated even if it had begun.
  ending on_breach(breach found, bool may_repeat) {
    const std::shared_ptr<helper> failed = made_->peer;
    if (found.variant.empty()) found.variant = failed->variant_name;
    const bool is_first_to_know = failed->end();
    if (made_->is_past_cut_copy(found.address)) {
      program_.forget(*failed);
      return on_refusal(
          {"its output outgrew the shared memory. Raise the hard RLIMIT_AS (ulimit -v), or RLIMIT_FSIZE"});
    }
    const bool can_be_told = can_fail() || (call_.made_by == caller::library && can_fail_call(frame_.outer));
    const bool repeats = may_repeat && found.is_bystander &&
                         first_handle(call_.function.type, arguments_) == 0 &&
                         made_->can_be_repeated(!can_be_told);
    made_->give_up();
    finish();
    program_.forget(*failed);
    const handlers_allowed for_the_hook;
    if (is_first_to_know || (!repeats && !can_be_told))
      report(frame_, call_.function.site, call_.compartment.fails_calls(), found, repeats || can_be_told);
    return repeats ? ending::again : ending::failed;
  }

  ending on_refusal(const unsupported& error) {
    // In the middle of a callback, the helper is waiting for an answer.
    made_->give_up();
    made_->abandon();
    finish();
    if (!can_fail() || !call_.compartment.fails_calls())
      os::die("{} cannot be made in a helper process: {}.", call_.function.type.name, error.why);
    if (process().violations->limiter.admits())
      os::say("{} fails, since it cannot be made in a helper process: {}.", call_.function.type.name,
              error.why);
    return ending::failed;
  }

  program& program_;
  level& frame_;
  const continuation& call_;
  const word* arguments_;
  remote_call* made_ = nullptr;
};

// A dictionary outlives its helper, since it can be made again.
void revive(program& code, const library& owner, word address) {
  const route* known = listed_route(owner, address);
  if (known == nullptr || known->made_from == nullptr) return;
  const os::locked lock{program::revival_mutex};
  const handle_pointer lost = remote_handle::at(address);
  if (!lost->is_lost()) return;
  const wrapped_function& maker = *known->made_from->function;
  call_scope scope{maker.site};
  const slot& pinned = pin(scope.frame(), owner, maker.bound->index);
  const destination& place = *std::ranges::find(pinned.destinations, known->copy, &destination::copy);
  const word made =
      scope
          .returning(code.call(
              scope.frame(), {maker, known->copy->compartment, pinned, 0, caller::application, place.target},
              known->made_from->values))
          .first;
  if (made == 0) return;
  const handle_pointer fresh = remote_handle::at(made);
  lost->take_over(*fresh);
  fresh->end();
}

bool has_lost_handle(program& code, const continuation& call, const word* arguments) {
  bool found = false;
  for_each_handle(call.function.type, arguments, caller::application, [&](const field& item, word address) {
    const handle_pointer known = item.means.part != role::creates ? remote_handle::at(address) : nullptr;
    if (known != nullptr && known->is_lost() && item.means.part == role::uses)
      revive(code, *call.function.bound->owner, address);
    // One that a refusal has spoilt is sound, and only the library can free it.
    const bool is_destroyed = known != nullptr && item.means.part == role::destroys;
    found |=
        is_destroyed ? known->home->is_over || known->is_still_in_use : known != nullptr && known->is_lost();
  });
  return found;
}

// Does for a function that destroys handles what the library would have done.
void discard_lost_handles(const signature& type, const word* arguments) {
  for_each_handle(type, arguments, caller::application, [&](const field& item, word address) {
    const handle_pointer known = item.means.part == role::destroys ? remote_handle::at(address) : nullptr;
    if (known == nullptr) return;
    known->shared->return_hooked_blocks(*known->home);
    known->end();
    if (item.means.behind == indirection::through) store_word(bytes_at(arguments[item.index]), 0);
    for (const field& each : known->layout.library_owned ? field_list{} : known->layout.fields) {
      if (each.means.is == kind::opaque) store_word(bytes_at(address + each.offset), 0);
    }
  });
}

// The functions that must work on a poisoned handle, whose library is gone.
word answer_from_memory(const signature& type, const word* arguments) {
  const word address = first_handle(type, arguments);
  handle_record& known = *find_handle(address);
  for (const field& item : type.parameters) {
    const shape& means = item.means;
    if (means.is == kind::callback && !means.called->returns)
      known.error_jump = {arguments[item.index], means.called};
    if (means.is == kind::record && means.way == flow::out && arguments[item.index] != 0)
      std::memset(bytes_at(arguments[item.index]), 0, means.layout->size);
  }
  return type.result.means.is == kind::jump_buffer ? known.jump_buffer()
                                                   : remote_handle::at(address)->last_answers[type.name];
}

}  // namespace

// Nothing here may own anything, since an error handler may leave by longjmp.
result_words program::call(level& frame, const continuation& call, const word* arguments) {
  const signature& type = call.function.type;
  if (call.made_by == caller::library) {
    // The copies are made with SAFE open, so a library's pointers are checked first.
    ledger& ledger = open_ledger(frame, call, arguments);
    lend_to_library(frame);
    ledger.abandon();
  }
  constexpr int most_tries = 10;
  const field* handle = type.find_handle([](const shape&) { return true; });
  const bool works_without_state =
      type.ignores_poison && handle != nullptr && !handle->means.layout->library_owned;
  ending last = handle != nullptr && has_lost_handle(*this, call, arguments) && !works_without_state
                    ? ending::failed
                    : ending::again;
  result_words result{};
  for (int tries = 1; last == ending::again; ++tries)
    last = attempt{*this, frame, call, arguments}.run(tries < most_tries, result);
  if (last == ending::returned) return result;

  if (type.ignores_poison && !works_without_state) return {answer_from_memory(type, arguments), 0};
  const word address = first_handle(type, arguments);
  const bool can_fail = can_tell_failure(type, find_handle(address));
  discard_lost_handles(type, arguments);
  if (can_fail)
    return {failure_of(type, arguments, address, call.made_by, "compart stopped a violation in the library"),
            0};
  if (call.made_by == caller::library && can_fail_call(frame.outer))
    arch::compart_resume(frame.outer->recovery->resume);
  os::die("{} was given a poisoned handle, and has no way to say that it failed.", type.name);
}

}  // namespace compart::detail::remote
