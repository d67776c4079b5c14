#pragma once

#include <compart/marshal/copying.hpp>

// Pointers to functions, and the user data that goes with them.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::noinline]] inline bool frees_blocks(const signature& type) {
  const auto takes_block = [](const field& item) { return item.means.is == kind::deallocation; };
  return type.result.means.is != kind::allocation && type.parameters.any(takes_block);
}

inline bool is_allocator_hook(const signature& type) {
  return type.result.means.is == kind::allocation || frees_blocks(type);
}

// Such a hook serves the handle, and not the whole library.
[[gnu::noinline]] inline bool is_handles_hook(const signature& type) {
  return is_allocator_hook(type) && type.find_handle([](const shape&) { return true; }) != nullptr;
}

inline bool keeps_answers(const signature& type) {
  const auto is_kept = [](const field& item) { return item.means.is_kept; };
  return is_kept(type.result) || type.parameters.any(is_kept);
}

// What a handle's own struct holds comes anew with every call.
[[gnu::noinline]] inline void add_grant(ledger& ledger, const field& what, word value) {
  const shape& through = ledger.argument->means;
  const bool is_kept = through.is != kind::handle &&
                       (what.means.is == kind::callback || what.means.is_kept || through.is_kept);
  if ((value == 0 && !is_kept) || find_in(ledger.grants, [&](const grant& each) {
                                    return each.what == &what && each.value == value;
                                  }) != nullptr)
    return;
  grant& added = ledger.spare_grants.take();
  added = {&what, value, is_kept, false, std::exchange(ledger.grants, &added)};
  if (through.keys[0] != no_sibling && ledger.function != nullptr &&
      ledger.function->parameters.holds(*ledger.argument))
    added.key = key_of(*ledger.argument, parameters_of(*ledger.function, ledger.values));
}

// One that needs no grant still takes back what its parameter gave before.
inline library_address lend_user_data(ledger& ledger, const field& what, word pointer,
                                      const siblings& around) {
  if (what.means.may_be_file) {
    const bool is_file = what.means.tests(around.for_wrapper());
    if (const library_address stream = ledger.memory->lend_file(what, is_file ? pointer : 0); is_file)
      return stream;
  }
  const bool is_granted =
      !ledger.memory->can_reach(pointer) && (ledger.made_by == caller::application || !in_safe(pointer));
  if (is_granted || ledger.subject_record() != nullptr) add_grant(ledger, what, is_granted ? pointer : 0);
  return {pointer};
}

[[gnu::noinline]] inline bool is_granted_user_data(ledger& ledger, word pointer) {
  return ledger.find_grant([&](const grant& each) {
    return each.what->means.is == kind::user_data && each.value == pointer;
  }) != nullptr;
}

// A library may also pass one of the call's handles, as expat does, or a file.
[[gnu::noinline]] inline word accept_user_data(ledger& ledger, const field& what, library_address pointer) {
  // An application that expects its own data would take a handle for that.
  const bool may_be_handle = !ledger.memory->is_isolated() || !ledger.memory->separates_user_data() ||
                             what.means.mixes_handle_and_data ||
                             (ledger.resources != nullptr && ledger.resources->handles_are_user_data);
  for (const used_handle& each : ledger.handles()) {
    if (may_be_handle && each.record != nullptr && each.record->in_library == pointer.bits &&
        !is_granted_user_data(ledger, pointer.bits))
      return each.address;
  }
  if (ledger.memory->can_reach(pointer.bits) || is_granted_user_data(ledger, pointer.bits))
    return pointer.bits;
  if (const word file = ledger.memory->file_behind(pointer)) return file;
  // A callback may ask for its own, and libraries in one address space pass each other's on.
  for (const level* outer = ledger.frame->outer; outer != nullptr; outer = outer->outer) {
    auto* const around = ledger_in(outer);
    const bool is_near =
        !ledger.memory->is_isolated() || (ledger.handle_count == 0 && ledger.is_in_same_space(around));
    if (around != nullptr && is_near && is_granted_user_data(*around, pointer.bits)) return pointer.bits;
  }
  if (in_safe(pointer.bits)) ledger.points_into_safe(what, pointer.bits);
  ledger.bad_result("{} is user data that the application did not pass", label(what).c_str());
}

[[gnu::cold]] inline bool has_granted_hook(ledger& ledger) {
  return ledger.find_grant([](const grant& each) {
    return each.what->means.is == kind::callback && is_handles_hook(*each.what->means.called);
  }) != nullptr;
}

// Whether the application has put a function of its own beside the library's.
inline bool has_own_callback(ledger& ledger, const siblings& around) {
  return around.fields.any([&](const field& item) {
    const bool is_callback = item.means.is == kind::callback && item.means.behind == indirection::none;
    return is_callback && around.pointer(item) != 0 && around.has(item) &&
           !ledger.memory->own_function(item, around.pointer(item), false);
  });
}

// By way of other libraries, from one that is gated by name. A jump to that finds the guards of all between.
inline bool is_called_from_applications_stack(const level& call) {
  const level* each = call.outer;
  while (!each->is_by_name() && each->depth != 0 && each->outer->calls_library) each = each->outer;
  return each->is_by_name();
}

[[gnu::noinline]] inline library_address lend_callback(ledger& ledger, const field& what, word function,
                                                       const siblings& around) {
  library_memory& memory = *ledger.memory;
  const signature& type = *what.means.called;
  const bool is_applications = ledger.made_by == caller::application;
  // lend_rows asks whether there is such a hook.
  const bool may_get_safe_rows = process().access == library_access::read && is_handles_hook(type);
  const bool needs_grant =
      memory.is_isolated() || ((type.handles_errors || may_get_safe_rows) && is_applications);
  if (ledger.resources != nullptr && (function == 0 || ledger.created.what == nullptr) &&
      is_handles_hook(type)) {
    // A hook is left out, or comes to a handle that has blocks already.
    ledger.resources->mixes_allocators = true;
    if (frees_blocks(type)) ledger.resources->free_hook = {};
    if (frees_blocks(type) && function == 0 && is_applications) note_loss_of_free_hook(*ledger.resources);
  }
  if (function == 0) return needs_grant ? add_grant(ledger, what, 0) : void(), library_address{};
  if (!is_applications && !type.returns && !is_called_from_applications_stack(*ledger.frame)) {
    os::die(
        "{} takes a function that jumps, so another wrapped library cannot call it: the jump would cross the "
        "gate.",
        site_of(ledger.frame).function);
  }
  if (!is_applications && !memory.is_isolated()) return {function};
  if (memory.own_function(what, function, false)) {
    const bool is_mixed = memory.is_isolated() && has_own_callback(ledger, around);
    if (const library_address own = memory.own_function(what, function, is_mixed)) return own;
  }
  if (!is_applications && !is_allocator_hook(type))
    ledger.refuse(what, "it is a callback from another wrapped library");

  if (needs_grant) add_grant(ledger, what, function);
  if (ledger.resources != nullptr && is_applications && frees_blocks(type))
    ledger.resources->free_hook = {function, &type};
  // Its answers will need a place, and a handle with a record takes no short cut.
  ledger.needs_record |= keeps_answers(type);
  return memory.stub_for(function, type);
}

// An isolated library may call only what the call or its handles were given.
inline void require_granted(ledger& ledger, const callback_registry::entry& callback) {
  if (!ledger.memory->is_isolated()) return;
  const auto is_it = [&](const grant& each) {
    return each.what->means.is == kind::callback && each.value == callback.function &&
           each.what->means.called == callback.type;
  };
  if (find_in(ledger.grants, is_it) != nullptr) return;
  if (ledger.find_grant(is_it) == nullptr) {
    if (!ledger.memory->may_call(callback))
      ledger.bad_result("it called a callback that this call was not given");
    return;
  }
  // The application's setjmp may be long gone during a call that is not known to jump.
  const failure_way fails = ledger.function->fails;
  if (callback.type->handles_errors && fails != failure_way::handler && fails != failure_way::jump &&
      fails != failure_way::quiet)
    ledger.bad_result("it raised an error in a function that raises none");
}

[[gnu::noinline]] inline word accept_function(ledger& ledger, const field& what, library_address function) {
  library_memory& memory = *ledger.memory;
  if (ledger.made_by != caller::application && !memory.is_isolated()) return function.bits;
  if (const callback_registry::entry* callback = memory.callback_behind(function)) {
    require_granted(ledger, *callback);
    if (memory.is_isolated() && std::strcmp(callback->type->name, what.means.called->name) != 0)
      ledger.bad_result("{} is a function of another type", label(what).c_str());
    return callback->function;
  }
  const word shown = memory.show_function(what, function);
  if (shown == 0)
    ledger.bad_result("{} is a function that the application did not pass", label(what).c_str());
  return shown;
}

}  // namespace compart::detail
#pragma GCC visibility pop
