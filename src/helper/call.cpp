#include "call.hpp"

#include <bit>
#include <compart/gate/recipe.hpp>
#include <compart/marshal/callback.hpp>
#include <compart/marshal/format.hpp>

#include "incoming.hpp"
#include "program.hpp"

namespace compart::detail::remote {

namespace {

using passing = wire::call_form::passing;

passing passing_of(type_facts type) {
  if (!is_floating(type)) return passing::integer;
  return type.size == sizeof(float) ? passing::single : passing::twice;
}

wire::call_form form_of(const signature& type) {
  wire::call_form made{};
  word parameters = 0;
  for (const field& item : type.parameters)
    parameters |= static_cast<word>(passing_of(item.type)) << (2 * item.index);
  made.parameters = parameters & 0xFFFF'FFFF'FFFF;
  const bool is_struct = type.result.type.is == type_facts::category::aggregate;
  const auto half = [&](std::size_t which) {
    return is_floating_half(type.result, which) ? passing::twice : passing::integer;
  };
  made.first_result = is_struct ? half(0) : passing_of(type.result.type);
  made.has_second_result = is_struct && type.result.type.size > sizeof(word);
  if (made.has_second_result) made.second_result = half(1);
  if (takes_format(type))
    made.ends_in = type.is_variadic ? wire::call_form::tail::variable : wire::call_form::tail::list;
  made.rounding = arch::float_mode{}.rounding();
  return made;
}

}  // namespace

helper_call::helper_call(ledger& records, const library_call& call, program& code,
                         std::shared_ptr<helper> other)
    : helper_memory{records, code, std::move(other)}, call_{call}, code_{code}, files_{*this, records} {
  records.memory = this;
  records.state = this;
}

void helper_call::prepare_handles() {
  for (used_handle& each : ledger_.handles()) {
    const remote_handle* known = remote_part_of(each.record);
    if (known != nullptr && known->home == peer->lifetime) {
      wait_.may_be_cancelled |= known->descriptor.own >= 0;
      continue;
    }
    if (known != nullptr && !call_.type.ignores_poison) throw lost_handle{};
    // A struct that this helper does not know may still be passed, and the library will say what it makes of
    // it.
    if (each.record != nullptr) let_go(*std::exchange(each.record, nullptr));
  }
  // A function of numbers needs none, unless it turns out to call back.
  if ((call_.type.parameters.pointers | call_.type.parameters.foreign) == 0 &&
      call_.type.result.type.is != type_facts::category::pointer)
    return;
  choose_resources(ledger_);
  if (ledger_.created.what != nullptr) record_of(ledger_, ledger_.created);
  if (ledger_.resources->state != nullptr && remote_part(*ledger_.resources).writes_file)
    peer->pass_on_file_size_limit();
}

result_words helper_call::make() {
  wire::message request;
  request.says = wire::verb::call;
  request.count = call_.type.parameters.count;
  request.error_number = errno;
  prepare_handles();
  request.subject = code_.address_of_target(peer, call_.target);
  request.detail = std::bit_cast<word>(form_of(call_.type));
  before_lending();
  lend_arguments(ledger_, request.values);

  forget_reads();
  is_sent_ = is_unanswered_ = true;
  run(request);
  is_unanswered_ = false;
  forget_reads();

  const result_words result =
      settle(ledger_, extended({request.values[0], request.values[1]}, call_.type.result));
  // The call can still fail, and then the application never gets a result that it was to free.
  const bool is_owned = call_.type.result.means.lasts == lifetime::callers && !ledger_.result_is_hooks;
  std::unique_ptr<void, void (*)(void*)> owned{is_owned ? bytes_at(result.first) : nullptr, std::free};
  before_commit();
  commit(result.first);
  (void)owned.release();
  errno = request.error_number;
  return result;
}

void helper_call::commit(word result) {
  // A resize that has failed leaves the old block with the application.
  if (result != 0 || call_.type.result.means.is != kind::allocation) drop_what_was_freed();
  drop_early_route();
  const auto is_kept = [](kind is) {
    return [is](const grant& each) { return each.is_kept && each.what->means.is == is; };
  };
  const bool keeps_user_data =
      find_in(ledger_.grants, is_kept(kind::user_data)) != nullptr || files_.has_stream();
  if (ledger_.subject() == nullptr && ledger_.grants != nullptr) {
    const os::locked lock{peer->lines_mutex};
    for (const grant* each = ledger_.grants; each != nullptr; each = each->next) {
      if (is_kept(kind::callback)(*each)) peer->loose_callbacks[each->what] = each->value;
    }
  }

  update_handles(ledger_, result);
  handle_record* subject = ledger_.subject_record();
  const bool keeps = remote_part_of(subject) != nullptr && subject->is_listed && !call_.type.failed(result);
  files_.finish(keeps ? remote_part_of(subject) : nullptr);
  if (keeps && keeps_user_data && call_.compartment.fails_calls()) remember_getters(*subject);
}

// An error handler asks for its user data when the helper is gone.
void helper_call::remember_getters(handle_record& subject) {
  // The call's own slot keeps the whole table alive.
  const continuation& path = call_.path;
  const auto& whole =
      *reinterpret_cast<const table*>(address_of(&path.route) - table::offset_of(path.function.bound->index));
  for (const slot& each : whole.slots) {
    const signature& getter = *each.type;
    if (!getter.ignores_poison || getter.result.means.is != kind::user_data || getter.parameters.count != 1 ||
        std::strcmp(getter.parameters.items[0].means.layout->name,
                    ledger_.subject()->what->means.layout->name) != 0)
      continue;
    const auto place = std::ranges::find_if(each.destinations, [&](const destination& other) {
      return other.copy->compartment.remote == &code_;
    });
    if (place->target == nullptr) continue;
    wire::message request{wire::verb::call,    1, 0, code_.address_of_target(peer, place->target), 0,
                          {subject.in_library}};
    exchange(request);
    const word answer = request.values[0];
    const auto is_it = [&](const grant& given) {
      return given.what->means.is == kind::user_data && given.value == answer;
    };
    remote_part_of(&subject)->last_answers[each.name] =
        find_in(subject.grants, is_it) != nullptr ? answer : files_.file_behind({answer});
  }
}

word helper_call::lend_descriptor(const field& what, word descriptor) {
  wait_.may_be_cancelled = true;
  return files_.lend_descriptor(what, static_cast<int>(descriptor));
}

// The calls that a callback makes with it have to come to this copy of the library.
void helper_call::show_handle_early(handle_record& made) {
  for (const destination& each : call_.path.route.destinations) {
    if (each.copy->compartment.remote != &code_) continue;
    early_route_ = &make_route(*call_.path.function.bound->owner, made.address, *each.copy);
    process().routes->insert(*early_route_);
  }
}

void helper_call::drop_early_route() {
  if (early_route_ != nullptr) process().routes->remove(*early_route_);
  destroy_route(std::exchange(early_route_, nullptr));
}

void helper_call::forget_handle(handle_record& ended) {
  remote_handle* known = remote_part_of(&ended);
  if (known == nullptr || known->home != peer->lifetime) return;
  files_.close_streams(known->files);
  handle_resources* held = ended.resources;
  if (held == nullptr || held->members != (held == ledger_.resources ? 2U : 1U)) return;
  for (mirror_group& each : mirrors_of(*held)) {
    each.for_each_given_row([&](library_address source) {
      if (find_hook_block(hook_key(source)) == nullptr) release_result(source);
    });
  }
  while (auto* block = held->take<hook_block>(held->hook_blocks)) {
    const library_address stand_in = block->view;
    // The library may have freed it itself, or given it to another handle.
    const bool is_left_over =
        !block->is_from_handles_hook || !(held->mixes_allocators || held->is_in_use_elsewhere);
    destroy_unreturned(*block);
    if (is_left_over) release(stand_in, 0);
  }
}

const callback_registry::entry& helper_call::callback_in(const wire::message& message) {
  const callback_registry& registry = *process().callbacks;
  if (message.subject >= registry.count) ledger_.bad_result("it called a callback that it was never given");
  return registry.entries[message.subject];
}

// It owns nothing while the callback runs, which may leave by longjmp.
void helper_call::on_callback(wire::message& message) {
  // Well before the gate's own limit, which ends the process.
  if (constexpr unsigned most = deepest_nesting * 3 / 4;
      ledger_.frame->depth > most && nesting_of(*ledger_.frame) > most)
    bad_result("its callbacks are nested {} deep", nesting_of(*ledger_.frame));
  const callback_registry::entry& callback = callback_in(message);
  word given[most_parameters];
  read_arguments(*callback.type, message, given);
  if (ledger_.resources == nullptr) choose_resources(ledger_);
  has_had_effect_ = true;
  begin_callback();
  errno = message.error_number;
  const result_words result = callback_call{ledger_, callback, given}.run();
  message.error_number = errno;
  wire::put_result(message, registers_for(callback.type->result, result), arch::float_mode{}.rounding());
}

void helper_call::on_system_call(wire::message& message) {
  if (!files_.serve(message)) conversation::on_system_call(message);
}

bool helper_call::can_be_repeated(bool even_if_begun) {
  if (has_had_effect_) return false;
  if (even_if_begun || !is_sent_ || (is_unanswered_ && !was_heard())) return true;
  // Variants end far more often than a plain helper does, and the call at fault will fail again.
  const auto is_changed = [](const loan& each) { return each.is.written && flows_in(each.what->means.way); };
  return peer->is_variant() && (is_unanswered_ || find_in(ledger_.loans, is_changed) == nullptr);
}

void helper_call::abandon() noexcept try {
  const handlers_postponed whole;
  if (!std::exchange(is_unanswered_, false)) return;
  if (is_waiting_for_us()) return unwind();
  if (line_ != nullptr && line_->halt(wait_)) return;
  // The library is still at work, so what it was lent cannot be used again.
  for (loan* each = ledger_.loans; each != nullptr; each = each->next) each->copy.owner = nullptr;
  for (const used_handle& each : ledger_.handles()) {
    if (remote_handle* known = remote_part_of(each.record);
        known != nullptr && each.record->resources != nullptr) {
      each.record->resources->poisoned = known->is_still_in_use = true;
      each.record->shadow.owner = nullptr;
    }
  }
} catch (...) {
  peer->end();
}

void helper_call::destroy() {
  const handlers_postponed whole;
  drop_early_route();
  const std::shared_ptr<lifetime_of_helper> used = peer->lifetime;
  delete this;
  if (used->is_retired || used->is_over) program::drop_unused_helpers();
}

}  // namespace compart::detail::remote
