#pragma once

#include <compart/fault/unwinding.hpp>
#include <csetjmp>

// A call by name has no frame of its own on the stack, in which glibc could find something to clean up. So
// longjmp and exit look for the calls that they leave.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The open call whose own stack holds the address, or null.
inline const level* owner_of_stack(word address) {
  const level* each = this_thread().innermost;
  while (each != nullptr && (each->is_by_name() || !each->stack.contains(address))) each = each->outer;
  return each;
}

// Whether a jump between two places on the thread's stacks passes over a call.
inline bool is_jumped_over(const level& call, word from, word to) {
  if (call.guard == nullptr && call.site == nullptr) return false;
  const word place = call.guard != nullptr && !call.is_by_name() ? address_of(call.guard)
                                                                 : address_of(call.stacks.application);
  const level *around = owner_of_stack(place), *target = owner_of_stack(to);
  if (target != around && target != nullptr) return call.depth > target->depth;
  if (target != around) return around->depth < call.depth && is_jumped_over(*around, from, to);
  // What lies below the place of the jump is another fiber's.
  return place < to && (place >= from || from > to || owner_of_stack(from) != around);
}

inline bool is_on_library_stack(word address) {
  const key_opened open;
  return owner_of_stack(address) != nullptr;
}

// Does what the destructors of the callbacks' safe_access objects would have, but for the lock. Returns the
// outermost call that had one, or null.
[[gnu::noinline]] inline const level* end_accesses_jumped_over(word from, word to) {
  if (this_thread().innermost == nullptr) return nullptr;
  const os::errno_keeper keeper;
  const key_opened open;
  const level* outermost = nullptr;
  for (level* each = this_thread().innermost; each != nullptr; each = each->outer) {
    named_call& call = each->named;
    if (!each->is_by_name() || !call.lock.has_access) continue;
    if (!is_jumped_over(*each, from, to) && !(call.access_at < to && (call.access_at >= from || from > to)))
      continue;
    outermost = each;
    call.lock.has_access = false;
    while (this_thread().holds > call.holds_before) release_safe();
  }
  return outermost;
}

[[gnu::noinline]] inline void end_calls_jumped_over(word from, word to) {
  if (this_thread().innermost == nullptr) return;
  const os::errno_keeper keeper;
  named_call::lock_state lock{};
  {
    const key_opened open;
    const level* outermost = nullptr;
    for (const level* each = this_thread().innermost; each->depth != 0; each = each->outer) {
      if (each->is_by_name() && is_jumped_over(*each, from, to)) outermost = each;
    }
    if (outermost == nullptr) return;
    lock = outermost->named.lock;
    const level* const stays = outermost->outer;
    for (level* next = this_thread().innermost; next != stays;) {
      level& each = *std::exchange(next, next->outer);
      if (!is_jumped_over(each, from, to)) continue;
      if (each.guard != nullptr) each.guard->dismiss();
      each.calls_library = false;
      if (bring_to_front(each)) abandon_innermost_call();
    }
  }
  regain_rights();
  unlock_as_before(lock);
}

enum jump_kind : std::uint8_t { plain_jump, bsd_jump, signal_jump, checked_jump, jump_kinds };
inline constinit checked<void*> real_jumps[jump_kinds], real_exit;

template <jump_kind Kind>
[[gnu::no_sanitize_address]] void watched_jump(__jmp_buf_tag* buffer, int value) {
  const word here = address_of(__builtin_frame_address(0));
  // _FORTIFY_SOURCE forbids a jump to a lower address, and the caller's stack may lie below a library's.
  void* const real = real_jumps[Kind == checked_jump && is_on_library_stack(here) ? signal_jump : Kind];
  const level* had_access = end_accesses_jumped_over(here, arch::stack_pointer_in(*buffer));
  end_calls_jumped_over(here, arch::stack_pointer_in(*buffer));
  if (had_access != nullptr && had_access == this_thread().innermost && !inside_library())
    lock_as_in(had_access->named.lock);
  reinterpret_cast<void (*)(__jmp_buf_tag*, int)>(real)(buffer, value);
}

// The program's exit handlers are its own code, even if a callback ends it.
inline void watched_exit(int status) {
  const auto is_in_named_call = [] {
    const key_opened open;
    return this_thread().innermost != nullptr && this_thread().innermost->is_by_name();
  };
  if (is_in_named_call()) regain_rights();
  open_pages_between();
  reinterpret_cast<void (*)(int)>(static_cast<void*>(real_exit))(status);
}

}  // namespace compart::detail
#pragma GCC visibility pop
