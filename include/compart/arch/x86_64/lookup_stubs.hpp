#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>

// dlsym and dlvsym, for a preload library. The real ones go by their return address, so these jump to
// whichever function compart_choose_lookup(handle, name, has_version, return address) gives.

// clang-format off
asm(R"(
  .pushsection .text
  .macro compart_lookup name,has_version
  .globl \name
  .type \name,@function
\name:
  .cfi_startproc
  endbr64
  mov (%rsp),%rcx
  .irp kept,rdi,rsi,rdx
  push %\kept
  .cfi_adjust_cfa_offset 8
  .endr
  mov $\has_version,%edx
  call compart_choose_lookup
  .irp kept,rdx,rsi,rdi
  pop %\kept
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%rax
  .cfi_endproc
  .size \name,.-\name
  .endm
  compart_lookup dlsym,0
  compart_lookup dlvsym,1
  .popsection
)");
// clang-format on
