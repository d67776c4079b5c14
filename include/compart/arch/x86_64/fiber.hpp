#pragma once

#include <compart/arch/x86_64/stack_switch.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Stores where this stack stopped, and goes on where another did.
extern "C" void compart_switch_stacks(void** stopped, void* resumed);

// Returns where a new stack has "stopped", so that it goes on in a function that never returns.
inline void* prepare_stack(word top, void (*start)()) {
  constexpr std::size_t saved_registers = 6;
  word* end = reinterpret_cast<word*>(top);
  end[-1] = 0;  // a return address that ends a backtrace
  end[-2] = reinterpret_cast<word>(start);
  return end - 2 - saved_registers;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_switch_stacks, COMPART_DETAIL_SAVE_REGISTERS R"(
  mov %rsp,(%rdi)
  mov %rsi,%rsp
  .cfi_def_cfa %rsp,56
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
)");
// clang-format on
