#pragma once

#include <compart/describe/passing.hpp>
#include <compart/fault/unwinding.hpp>
#include <compart/marshal/format.hpp>

// Into a library in this process and out of it: the lock and the stack.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// At the top of the library's stack, since the application's may be SAFE.
struct argument_area {
  word values[most_parameters];
  result_words result;
};
static_assert(sizeof(argument_area) <= argument_area_size);

inline argument_area& argument_area_of(const level& frame) {
  return *static_cast<argument_area*>(frame.stacks.library);
}

// These two run on the library's stack.
inline void invoke_in_place(const signature* type, void* target, argument_area* area) {
  area->result = invoke(*type, target, area->values);
}

template <bool StaysLocked>
void invoke_with_pages_locked(const signature* type, void* target, argument_area* area) {
  relock(inside::call);
  // What follows runs with SAFE open, so it must use no register that the library could have spoilt.
  const auto [first, second] =
      arch::compart_call_restoring(type, target, area->values, reinterpret_cast<void*>(invoke));
  area->result = {first, second};
  open_key();
  if constexpr (StaysLocked) {
    this_thread().library = inside::between;
  } else {
    unlock_pages_after_call();
  }
}

// These run a library's function on the arguments in the level's area.
inline result_words run_with_key(level& frame, const signature& type, void* target) {
  const word registers[arch::integer_argument_registers] = {address_of(&type), address_of(target),
                                                            address_of(frame.stacks.library)};
  arch::compart_enter_library(registers, reinterpret_cast<void*>(invoke_in_place), &frame.stacks,
                              arch::read_key_rights() | process().anchor.locked_bits);
  return extended(argument_area_of(frame).result, type.result);
}

// Where there is a key, this closes it too.
inline result_words run_with_pages_locked(level& frame, const signature& type, void* target) {
  const word registers[arch::integer_argument_registers] = {address_of(&type), address_of(target),
                                                            address_of(frame.stacks.library)};
  auto* const entry = this_thread().library == inside::between ? invoke_with_pages_locked<true>
                                                               : invoke_with_pages_locked<false>;
  arch::compart_enter_library(registers, reinterpret_cast<void*>(entry), &frame.stacks, 0);
  return extended(argument_area_of(frame).result, type.result);
}

struct outside_work {
  void (*work)(void*);
  void* argument;
  level& frame;
};

inline void do_outside(void* pointer) {
  const outside_work& asked = *static_cast<outside_work*>(pointer);
  with_guard(asked.frame, [&] { asked.work(asked.argument); });
}

enum class outside_code : std::uint8_t { application, other_library, allocator_hook };

// Opening the pages for a moment would take two system calls, so that waits until it is needed.
inline inside leave_pages_locked() {
  thread_slot& thread = this_thread();
  if (uses_keys() || thread.library != inside::call ||
      in_safe(address_of(thread.innermost->stacks.application)))
    return unlock();
  thread.library = inside::between;
  return inside::call;
}

// The gate in reverse: runs `work` for a library, with the application's rights and on its stack.
[[gnu::noinline]] inline void run_outside(void (*work)(void*), void* argument,
                                          outside_code runs = outside_code::application) {
  const inside was = runs != outside_code::application ? leave_pages_locked() : unlock();
  level& frame = innermost_level();
  if (frame.depth == 0) {
    // A thread that the library started has no other stack.
    work(argument);
  } else {
    outside_work request{work, argument, frame};
    frame.calls_library = runs == outside_code::other_library;
    // A call by name has not left its caller's stack.
    frame.is_by_name() ? do_outside(&request)
                       : arch::compart_call_application(&frame.stacks, do_outside, &request);
    frame.calls_library = false;
  }
  resume_call(frame);
  relock(was);
}

}  // namespace compart::detail
#pragma GCC visibility pop
