// The course of a call.

#include "call.hpp"

#include <bit>
#include <compart/gate/recipe.hpp>

#include "lockstep/lockstep.hpp"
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
  const bool is_floating = std::ranges::all_of(result.means.layout->fields, [&](const field& item) {
    return item.offset / sizeof(word) != half || item.type.is == type_facts::category::floating;
  });
  return is_floating ? passing::twice : passing::integer;
}

}  // namespace

remote_call::remote_call(program& code, std::shared_ptr<helper> other, const continuation& call,
                         const word* arguments)
    : conversation{std::move(other), process().helper_milliseconds * os::millisecond},
      program_{code},
      call_{call},
      type_{call.function.type} {
  is_for_application = true;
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

remote_handle* remote_call::handle_in(const field& what) const {
  if (&what == created_.what) return created_.state.get();
  const auto known = std::ranges::find(handles_, &what, &used_handle::what);
  return known != handles_.end() ? known->state.get() : nullptr;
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
    if (known->home != peer->lifetime) throw lost_handle{};
    may_be_cancelled |= known->descriptor.own >= 0;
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
                       call_.compartment.fails_calls(),
                       program_.may_differ_in(type_),
                       subject() != nullptr ? subject()->number : 0,
                       &own_line()};
  for (const std::shared_ptr<helper>& each : with_followers(peer))
    planned.targets[each->rank] = program_.address_of_target(each, call_.target);
  followers.start(peer->followers, planned);
}

bool remote_call::is_past_cut_copy(word address) const {
  return std::ranges::any_of(loans_, [&](const lent_memory& each) {
    return each.is_cut && address - (each.view + each.size) < arch::page_size;
  });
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
  if (subject() != nullptr && subject()->shared->writes_file) peer->pass_on_file_size_limit();
  request.subject = program_.address_of_target(peer, call_.target);
  request.detail = std::bit_cast<word>(form());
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

void remote_call::drop_early_route() {
  if (early_route_ != nullptr) process().routes->remove(*early_route_);
  destroy_route(std::exchange(early_route_, nullptr));
}

void remote_call::give_up() {
  drop_early_route();
  if (loose_holdings_ != nullptr) loose_holdings_->return_hooked_blocks(*peer->lifetime);
  if (created_.state != nullptr && created_.state->shared.use_count() == 1)
    created_.state->shared->return_hooked_blocks(*peer->lifetime);
  if (created_.state != nullptr) created_.state->end();
  if (!handles_.empty()) handles_.front().state->is_spoilt = true;
}

void remote_call::abandon() noexcept try {
  drop_early_route();
  if (created_.state != nullptr) created_.state->end();
  if (!is_unanswered_) return;
  if (is_waiting_for_us()) return unwind();
  // Or it would go on to take input that the application now expects to find.
  if (line_ != nullptr && !peer->is_over()) interrupt(*line_);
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
