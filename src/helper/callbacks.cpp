// A helper may call only those functions of the application's that the call or its handles were given.

#include "call.hpp"
#include "incoming.hpp"

namespace compart::detail::remote {

const callback_registry::entry& remote_call::granted_callback(word stub) {
  const callback_registry& registry = *process().callbacks;
  if (stub >= registry.count) bad_result("it called a callback that it was never given");
  const callback_registry::entry& entry = registry.entries[stub];
  const auto names_it = [&](const field* what, word function) {
    return what->means.is == kind::callback && function == entry.function && what->means.called == entry.type;
  };
  const auto is_it = [&](const grant& each) { return names_it(each.what, each.value); };
  if (std::ranges::any_of(grants_, is_it)) return entry;
  if (find_grant(is_it) != nullptr) {
    // The application's setjmp may be long gone during a call that is not known to jump.
    const bool may_jump = type_.fails == failure_way::handler || type_.fails == failure_way::jump ||
                          type_.fails == failure_way::quiet;
    if (entry.type->handles_errors && !may_jump)
      bad_result("it raised an error in a function that raises none");
    return entry;
  }
  const os::locked lock{peer->lines_mutex};
  if (std::ranges::none_of(peer->loose_callbacks,
                           [&](const auto& each) { return names_it(each.first, each.second); }))
    bad_result("it called a callback that this call was not given");
  return entry;
}

// It owns nothing while the callback runs, which may leave by longjmp.
void remote_call::on_callback(wire::message& message) {
  // Well before the gate's own limit, which ends the process.
  if (innermost_level().depth > deepest_nesting * 3 / 4 &&
      nesting_of(innermost_level()) > deepest_nesting * 3 / 4)
    bad_result("its callbacks are nested {} deep", innermost_level().depth);
  const callback_registry::entry& entry = granted_callback(message.subject);
  const signature& type = *entry.type;
  word given[most_parameters] = {}, values[most_parameters] = {}, yielded[most_parameters] = {};
  read_arguments(type, message, given);
  has_called_back_ = true;
  if (is_allocator_hook(type)) {
    message.values[0] = serve_allocator_hook(entry, given);
    if (type.result.means.is == kind::allocation && (++hook_allocations_, message.values[0] == 0))
      followers.refuse_allocation(hook_allocations_);
    return;
  }

  followers.expect_callback(type, message);
  accept_arguments(type, given, values, yielded);
  errno = message.error_number;
  const word result = run_callback(entry, values);
  message.error_number = errno;
  if (!type.returns) os::die("the callback {} returned, but its library expects it not to.", type.name);
  message.values[0] = lend_results(type, given, values, result);
  show_new_loans();
  followers.answer(message);
}

word remote_call::run_callback(const callback_registry::entry& entry, const word* values) {
  level* frame = this_thread().innermost;
  word result = 0;
  {
    const handlers_allowed in_application;
    result = entry.type->invoke(bytes_at(entry.function), values).first;
  }
  if (this_thread().innermost != frame) resume_call(*frame);
  forget_reads();
  if (peer->is_over()) throw peer->cause_of_death(false);
  return result;
}

void remote_call::accept_arguments(const signature& type, const word* given, word* values, word* yielded) {
  for_callback_ = {};
  std::copy_n(given, type.parameters.count, values);
  const siblings around = parameters_of(type, values);
  // A length may be behind a pointer, or be computed from a handle.
  for (const bool is_measured : {false, true}) {
    type.parameters.for_each_pointer([&](const field& item) {
      const shape& means = item.means;
      word& value = values[item.index];
      if ((means.length.is_set() || means.behind != indirection::none) != is_measured || value == 0) return;
      if (const std::uint8_t length = means.length.first; length != no_sibling &&
                                                          type.parameters.items[length].type.is_signed &&
                                                          static_cast<std::int64_t>(given[length]) < 0)
        bad_result("{} has a negative length", label(item).c_str());
      if (means.behind == indirection::yields) {
        value = address_of(&yielded[item.index]);
      } else if (means.behind == indirection::through) {
        throw unsupported{fmt::format("the callback {} takes a pointer that it may change", type.name)};
      } else if (means.is == kind::record && flows_out(means.way)) {
        // The library may have filled in defaults, but its pointers are of no use here.
        std::byte* copy = for_callback_.place_for(item, value, means.layout->size, 0).bytes.get();
        read(copy, value, means.layout->size);
        means.layout->fields.for_each_pointer([&](const field& each) { store_word(copy + each.offset, 0); });
        value = address_of(copy);
      } else if (is_text(means.is) && type.handles_errors && within_loan(item, value, 0, true) == 0 &&
                 subject() != nullptr) {
        // A handler may keep the message for after its jump.
        subject()->last_message = read_text(value, 4'096);
        followers.expect_text(item, value, subject()->last_message);
        value = address_of(subject()->last_message.c_str());
      } else {
        value = accept(item, value, around, true);
      }
    });
  }
  for (const used_handle& each : handles_) {
    if (each.what->means.part != role::destroys) refresh_visible_fields(*each.state);
  }
  if (type.handles_errors) publish_partial_outputs();
}

// Before an error handler, which may not return: the application expects to find what has been decoded so
// far.
void remote_call::publish_partial_outputs() {
  for (lent_memory& each : loans_) {
    const bool is_buffer = each.of == lent_memory::type::bytes || each.of == lent_memory::type::rows;
    if (!is_buffer || each.is_finished || !each.is_written || each.parent != nullptr ||
        each.what->means.way != flow::both)
      continue;
    bring_back(each, each.size);
    each.is_finished = true;
  }
}

word remote_call::lend_results(const signature& type, const word* given, word* values, word result) {
  const siblings around = parameters_of(type, values, result);
  type.parameters.for_each_pointer([&](const field& item) {
    const shape& means = item.means;
    std::byte* place = bytes_at(values[item.index]);
    if (place == nullptr) return;
    if (means.behind == indirection::yields) {
      const word lent = lend_answer(item, load_word(place), around);
      write(given[item.index], &lent, sizeof lent, true);
    } else if (means.is == kind::record && flows_out(means.way)) {
      answering(item, [&] { lend_in_place(*means.layout, place); });
      write(given[item.index], place, means.layout->size, true);
    }
  });
  for_callback_.write_back_changes(*this);
  return type.result.type.is == type_facts::category::pointer ? lend_answer(type.result, result, around)
                                                              : result;
}

// An answer lasts until the same callback gives the next, so a long call does not pile up copies.
template <class Lend>
void remote_call::answering(const field& what, Lend lend) {
  loans_.remove_if([&](const lent_memory& each) { return each.is_answer && each.argument == &what; });
  const std::size_t earlier = loans_.size();
  argument_ = &what;
  lend();
  std::for_each_n(loans_.rbegin(), loans_.size() - earlier, [](lent_memory& each) { each.is_answer = true; });
}

word remote_call::lend_answer(const field& what, word pointer, const siblings& around) {
  word lent = 0;
  if (pointer != 0 && (what.means.is != kind::buffer || around.size(what, what.means.length) != 0))
    answering(what, [&] { lent = lend_element(what, pointer, around, nullptr); });
  return lent;
}

// The application's block for one that the helper frees or resizes.
hooked_block remote_call::take_hooked_block(word stand_in, word user_data) {
  call_map<word, hooked_block>& blocks = own_holdings().hooked;
  hooked_block old{};
  if (const auto known = blocks.find(stand_in);
      known != blocks.end() && known->second.user_data == user_data) {
    old = known->second;
    peer->lifetime->hook_bytes -= old.size;
    blocks.erase(known);
  } else if (stand_in != 0) {
    // An application may set only the free hook, and count on the library having used malloc.
    const auto is_allocator = [](const grant& each) {
      return each.what->means.is == kind::callback && each.value != 0 &&
             each.what->means.called->result.means.is == kind::allocation;
    };
    if (find_grant(is_allocator) != nullptr)
      bad_result("it freed or resized {:#x}, which is not a live block", stand_in);
    old.original = call_.made_by == caller::application ? address_of(std::malloc(1)) : 0;
  }
  return old;
}

// The hook is called as it would be, but the helper could not use its block, and gets one of its own.
word remote_call::serve_allocator_hook(const callback_registry::entry& hook, const word* given) {
  const signature& type = *hook.type;
  call_map<word, hooked_block>& blocks = own_holdings().hooked;
  const bool allocates = type.result.means.is == kind::allocation,
             is_called = call_.made_by == caller::application;
  word values[most_parameters] = {}, user_data = 0, old_stand_in = 0;
  std::copy_n(given, type.parameters.count, values);
  type.parameters.for_each_pointer([&](const field& item) {
    word& value = values[item.index];
    if (item.means.is == kind::deallocation) old_stand_in = value;
    if (item.means.is == kind::user_data)
      user_data = value = accept(item, value, parameters_of(type, values));
    if (item.means.is != kind::deallocation && item.means.is != kind::user_data)
      throw unsupported{fmt::format("the hook {} takes a pointer", type.name)};
  });
  const hooked_block old = take_hooked_block(old_stand_in, user_data);
  type.parameters.for_each_pointer([&](const field& item) {
    values[item.index] = item.means.is == kind::deallocation ? old.original : values[item.index];
  });

  const std::size_t size = allocates ? parameters_of(type, values).count(type.result.means.length) : 0;
  // Each costs the application at least this much.
  const std::size_t cost = std::min(size, memory_limit()) + 128;
  const bool is_allowed = !allocates || peer->lifetime->hook_bytes + cost <= memory_limit();
  const word original = !is_allowed ? 0 : is_called ? run_callback(hook, values) : 1;
  if (!allocates || (original == 0 && size == 0 && is_allowed)) {
    ask_for(wire::service::release, old_stand_in);
    return 0;
  }

  const auto hold = [&](word stand_in, const hooked_block& held) {
    if (!blocks.emplace(stand_in, held).second) bad_result("its helper gave the block {:#x} twice", stand_in);
    peer->lifetime->hook_bytes += held.size;
  };
  // Held under the old address meanwhile, so that it is given back even if the helper dies.
  if (original != 0 || old_stand_in != 0)
    hold(old_stand_in, original != 0 ? hooked_block{is_called ? original : 0, user_data, cost} : old);
  const word stand_in =
      original != 0 ? ask_for(wire::service::reallocate, old_stand_in, std::max<std::size_t>(size, 1)) : 0;
  if (original != 0 && stand_in == 0 && old_stand_in == 0)
    throw breach{violation_kind::crash, "its helper has reached COMPART_MEMORY_LIMIT"};
  if (stand_in == 0) return 0;
  const hooked_block moved = blocks.extract(old_stand_in).mapped();
  peer->lifetime->hook_bytes -= moved.size;
  hold(stand_in, moved);
  return stand_in;
}

}  // namespace compart::detail::remote
