#pragma once

#include <compart/arch/x86_64/stack_switch.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

extern "C" {

// Calls a function and returns true, or returns false once compart_resume is given what it stored in `point`.
// Unlike longjmp, the way back can start from a signal's context and runs no cleanup handler.
bool compart_attempt(void** point, void (*function)(void*), void* argument);
[[noreturn]] void compart_resume(void* point);
}

// Faults if the address cannot be read. Sanitizers do not see it.
inline void touch(word address) { asm volatile("testb $0,(%0)" : : "r"(address) : "cc", "memory"); }

// Faults unless the stack has this much room left.
inline void require_stack(std::size_t size) {
  touch(reinterpret_cast<word>(__builtin_frame_address(0)) - size);
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_attempt, COMPART_DETAIL_SAVE_REGISTERS R"(
  mov %rsp,(%rdi)
  push %rax
  mov %rdx,%rdi
  call *%rsi
  pop %rax
  .cfi_def_cfa %rsp,56
  mov $1,%eax
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
)");

COMPART_DETAIL_ASM_FUNCTION(compart_resume, R"(
  mov %rdi,%rsp
  .cfi_def_cfa %rsp,56
)" COMPART_DETAIL_SAVED_REGISTERS_CFI R"(
  xor %eax,%eax
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
)");
// clang-format on
