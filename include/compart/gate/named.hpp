#pragma once

#include <unwind.h>

#include <bit>
#include <compart/fault/application_handler.hpp>
#include <compart/gate/named_checks.hpp>
#include <compart/gate/scope.hpp>
#include COMPART_DETAIL_NAMED_CALL

// The start and the end of a call by name, where the assembly cannot do them alone.

#pragma GCC visibility push(hidden)
namespace compart::detail {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
static_assert(offsetof(process_state, safe) == arch::named_layout::process_safe &&
              offsetof(process_state, needs_xsave) == arch::named_layout::process_needs_xsave &&
              offsetof(level, named) == arch::named_layout::level_named &&
              offsetof(named_call, caller) == arch::named_layout::named_caller &&
              offsetof(named_call, arguments) == arch::named_layout::named_arguments &&
              offsetof(named_function, target) == arch::named_layout::function_target &&
              offsetof(named_function, owner) == arch::named_layout::function_owner &&
              offsetof(named_function, site) == arch::named_layout::function_site &&
              offsetof(named_owner, code) == arch::named_layout::owner_code &&
              offsetof(named_owner, counter_offset) == arch::named_layout::owner_counter);
#pragma GCC diagnostic pop

inline word code_address(void (*function)()) { return reinterpret_cast<word>(function); }

// Ends the process unless the registers are those of an open call.
inline level& level_that_returns(const arch::call_registers& registers) {
  for (level* each = this_thread().innermost; each != nullptr; each = each->outer) {
    if (address_of(each->stacks.application) == registers.stack_pointer() && each->is_by_name() &&
        address_of(each->site) == registers.function_in_progress() + offsetof(named_function, site))
      return *each;
  }
  os::die(
      "a function that is gated by name returned twice, on another thread, or with its caller's registers "
      "overwritten. If it is meant to, as a switch of coroutines is, that library cannot be gated by name.");
}

// Another fiber's call is open, and it may go on at any moment, so SAFE stays locked until that has ended.
[[gnu::cold]] inline void end_out_of_turn(level& frame) {
  named_call::lock_state& next = frame.inner.load()->named.lock;
  next.is_unusual = true;
  next.was_locked = frame.named.lock.was_locked;
  next.mark_before = frame.named.lock.mark_before;
  bring_to_front(frame);
  const level& running = *frame.outer;
  pop_level(frame);
  unlock();
  if (running.is_by_name()) lock_as_in(running.named.lock);
}

// Empty if it cannot be found.
[[gnu::cold]] inline address_range threads_own_stack() {
  static constinit thread_local address_range known;
  if (pthread_attr_t attributes;
      known.size == 0 && !this_thread().in_handler && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void* start = nullptr;
    pthread_attr_getstack(&attributes, &start, &known.size);
    known.begin = address_of(start);
    pthread_attr_destroy(&attributes);
  }
  return known;
}

// Calls that lie below a returning one on the thread's own stack are no fibers', and were left by
// __builtin_longjmp.
[[gnu::cold, gnu::noinline]] inline void end_calls_below(const level& frame) {
  const address_range stack = threads_own_stack();
  const word top = address_of(frame.stacks.application);
  for (level* each = this_thread().innermost; each != &frame && stack.contains(top);
       each = this_thread().innermost) {
    const word place = address_of(each->stacks.application);
    if (!each->is_by_name() || each->guard != nullptr || !stack.contains(place) || place >= top) return;
    abandon_innermost_call();
  }
}

inline void end_named_call(level& frame, arch::call_registers& registers) {
  registers.return_to(frame.named.caller);
  if (this_thread().innermost != &frame) end_calls_below(frame);
  if (this_thread().innermost != &frame) return end_out_of_turn(frame);
  const named_call::lock_state lock = frame.named.lock;
  pop_level(frame);
  unlock_as_before(lock);
}

// setjmp and its kin would return to the gate a second time, so the call ends before they start.
inline void end_before_tail_call(const named_function& function, arch::call_registers& registers) {
  if (registers.return_address != code_address(arch::compart_named_return)) return;
  if (std::strcmp(function.site.function, "vfork") != 0 && in_safe(registers.arguments[0])) return;
  open_key();
  end_named_call(level_that_returns(registers), registers);
}

// __builtin_longjmp leaves a call unseen. Such a one is known by its return address, which another call has
// taken the place of. So has that of a fiber whose stack is swapped out, so this waits until there are many.
[[gnu::cold, gnu::noinline, gnu::no_sanitize_address]] inline void end_calls_left_unseen(word stack_pointer) {
  const auto is_left = [&](const level& call) {
    const void* const place = call.stacks.application;
    bool is_intact = false;
    until_fault([&] {
      is_intact = *static_cast<const volatile word*>(place) == code_address(arch::compart_named_return);
    });
    for (const level* later = this_thread().innermost; is_intact && later != &call; later = later->outer)
      is_intact = later->stacks.application != place;
    return !is_intact || address_of(place) == stack_pointer;
  };
  for (level* next = this_thread().innermost; next->depth != 0;) {
    level& each = *std::exchange(next, next->outer);
    if (each.is_by_name() && each.guard == nullptr && is_left(each) && bring_to_front(each))
      abandon_innermost_call();
  }
}

inline void begin_named_call(const named_function& function, arch::call_registers& registers) {
  const library& owner = *function.owner->library;
  named_call::lock_state lock{true, inside_library(), !owner.compartment.is_protected(),
                              this_thread().library, this_thread().library};
  open_key();
  if (!lock.was_locked && this_thread().has_fresh_handler) prepare_call_from_handler(function.site);
  lock.stays_open |= function.site.is == gating::exempt || is_called_by_exempt_module(registers.caller());
  if (!lock.stays_open && owner.compartment.kind == backend_kind::mprotect) lock.mark_during = inside::call;
  if (lock.mark_during == inside::between) lock.mark_during = inside::no;
  if (!lock.stays_open && in_safe(registers.stack_pointer()))
    refuse_named_call(function.site, "it would have to run on its caller's stack, which is SAFE",
                      "call it from an ordinary thread");

  postpone_handlers();
  if (const level& outer = innermost_level();
      outer.inner == nullptr && outer.depth >= 1'024 && std::has_single_bit(outer.depth))
    end_calls_left_unseen(registers.stack_pointer());
  level& frame = take_level(function.site);
  frame.stacks.application = bytes_at(registers.stack_pointer());
  frame.named.lock = lock;
  frame.named.caller = registers.caller();
  std::copy_n(registers.arguments, std::size(registers.arguments), frame.named.arguments);
  allow_handlers();

  frame.counters[owner.compartment.index].calls.add(1);
  if (const auto tell = process().violations->on_named_call; tell != nullptr && !lock.stays_open)
    tell(function.site);
  if (owner.is_described) check_named_call(frame, function);
  registers.prepare_call(frame.stacks.library, function.target);
  if (lock.mark_during == inside::call && lock.mark_before == inside::call) return relock_key();
  open_pages_between();
  lock_as_in(lock);
}

[[gnu::cold]] inline void say_found_open(const call_site& site) {
  if (!process().violations->limiter.admits()) return;
  os::say("{}:{} ran with SAFE open: a callback left its safe_access by a jump, or by a switch of fibers.",
          site.library, site.function);
}

extern "C" {

[[gnu::used]] inline word compart_begin_named(arch::call_registers& registers) {
  const os::errno_keeper keeper;
  const auto& function = *reinterpret_cast<const named_function*>(registers.function_at_entry());
  if (function.site.is == gating::returns_twice) {
    end_before_tail_call(function, registers);
    return function.target;
  }
  begin_named_call(function, registers);
  return code_address(arch::compart_named_call);
}

[[gnu::used]] inline word compart_end_named(arch::call_registers& registers) {
  const os::errno_keeper keeper;
  open_key();
  level& frame = level_that_returns(registers);
  const bool is_locked = uses_keys() ? locked_by_gate(registers.rights_at_return()) : inside_library();
  if (!is_locked && !frame.named.lock.stays_open) say_found_open(*frame.site);
  end_named_call(frame, registers);
  return code_address(arch::compart_just_return);
}

[[gnu::used]] inline word compart_end_unwound(arch::call_registers& registers) {
  const os::errno_keeper keeper;
  open_key();
  end_named_call(level_that_returns(registers), registers);
  registers.pass_exception_on();
  return reinterpret_cast<word>(&_Unwind_Resume);
}

// Our frame takes no room on the stack, so an unwinder would take it for its caller's if it only passed by.
[[gnu::used]] inline _Unwind_Reason_Code compart_unwind_named(int /*version*/, _Unwind_Action actions,
                                                              _Unwind_Exception_Class /*unused*/,
                                                              _Unwind_Exception* exception,
                                                              _Unwind_Context* context) {
  if ((actions & _UA_CLEANUP_PHASE) == 0 ||
      _Unwind_GetIP(context) != code_address(arch::compart_named_return))
    return _URC_CONTINUE_UNWIND;
  _Unwind_SetGR(context, __builtin_eh_return_data_regno(0), address_of(exception));
  _Unwind_SetIP(context, code_address(arch::compart_named_landing));
  return _URC_INSTALL_CONTEXT;
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
