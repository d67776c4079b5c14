#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Calls a function on the stack that ends at `top`. Exceptions and backtraces pass through.
extern "C" void compart_call_on_stack(void* argument, void (*function)(void*), word top);

// Zeroes the vector registers. The loader and the kernel spill them to whatever stack is in use.
extern "C" void compart_clear_vectors(bool has_xsave);

inline void clear_vector_registers() { compart_clear_vectors(__builtin_cpu_supports("avx")); }

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_call_on_stack, R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp,-16
  mov %rsp,%rbp
  .cfi_def_cfa_register %rbp
  mov %rdx,%rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp,8
  ret
)");

// XRSTOR from an empty header resets the SSE, AVX and AVX-512 registers. It loads MXCSR all the same.
COMPART_DETAIL_ASM_FUNCTION(compart_clear_vectors, R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp,-16
  mov %rsp,%rbp
  .cfi_def_cfa_register %rbp
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  pxor %xmm\n,%xmm\n
  .endr
  test %dil,%dil
  jz 1f
  sub $2752,%rsp
  and $-64,%rsp
  stmxcsr 24(%rsp)
  .irp n,0,1,2,3
  movups %xmm0,512+16*\n(%rsp)
  .endr
  mov $0xe6,%eax
  xor %edx,%edx
  xrstor (%rsp)
1:
  leave
  .cfi_def_cfa %rsp,8
  ret
)");
// clang-format on
