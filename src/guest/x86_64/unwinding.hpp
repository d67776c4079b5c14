#pragma once

#include "wire/guest.hpp"

#pragma GCC visibility push(hidden)
// Calls function(argument). To an unwinder, a signal has interrupted those registers for it.
extern "C" void compart_call_from(const compart::detail::wire::stopped_registers* registers,
                                  void (*function)(void*), void* argument);

// Calls r11, and then jumps to compart_way_out. It is the outermost frame.
extern "C" void compart_call_library();
extern "C" {
[[gnu::used]] inline void (*compart_way_out)();
}
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_call_from, R"(
  .cfi_signal_frame
  push %rbx
  mov %rdi,%rbx
  .cfi_def_cfa %rbx,64
  .cfi_offset %rip,-64
  .cfi_offset %rsp,-56
  .cfi_offset %rbp,-48
  .cfi_offset %rbx,-40
  .cfi_offset %r12,-32
  .cfi_offset %r13,-24
  .cfi_offset %r14,-16
  .cfi_offset %r15,-8
  mov %rdx,%rdi
  call *%rsi
  pop %rbx
  ret
)");

COMPART_DETAIL_ASM_FUNCTION(compart_call_library, R"(
  .cfi_undefined %rip
  endbr64
  call *%r11
  jmp *compart_way_out(%rip)
)");
// clang-format on
