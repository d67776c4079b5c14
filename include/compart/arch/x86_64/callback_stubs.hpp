#pragma once

#include <cstddef>

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// A library is given a numbered stub in place of each callback. They are assembled ahead of time, since a
// service may forbid memory that is both writable and executable.
extern "C" void
compart_callback_stubs();  // each ends in compart_dispatch_callback, whose result replaces the arguments

inline constexpr std::size_t callback_stub_size = 16;

inline word callback_stub(std::size_t index) {
  return reinterpret_cast<word>(&compart_callback_stubs) + index * callback_stub_size;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_callback_stubs, R"(
  .set .Lcompart_stub,0
  .rept 512
  endbr64
  mov $.Lcompart_stub,%r11d
  jmp 1f
  .p2align 4
  .set .Lcompart_stub,.Lcompart_stub+1
  .endr
1:
  sub $120,%rsp
  .cfi_def_cfa_offset 128
  mov %rdi,(%rsp)
  mov %rsi,8(%rsp)
  mov %rdx,16(%rsp)
  mov %rcx,24(%rsp)
  mov %r8,32(%rsp)
  mov %r9,40(%rsp)
  .irp n,0,1,2,3,4,5,6,7
  movq %xmm\n,48+8*\n(%rsp)
  .endr
  lea 128(%rsp),%rax
  mov %rax,112(%rsp)
  mov %r11,%rdi
  mov %rsp,%rsi
  mov %rsp,%rdx
  call compart_dispatch_callback
  mov (%rsp),%rax
  mov 8(%rsp),%rdx
  movq 16(%rsp),%xmm0
  movq 24(%rsp),%xmm1
  add $120,%rsp
  .cfi_def_cfa_offset 8
  ret
)");
// clang-format on
