#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// dlsym and dlvsym go by their return address, so these jump to the function that
// compart_before_lookup(handle, has_version) gives.
extern "C" void compart_dlsym();
extern "C" void compart_dlvsym();

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
#define COMPART_DETAIL_LOOKUP_STUB(has_version) \
  "endbr64\n" \
  ".irp kept,rdi,rsi,rdx\n" \
  "push %\\kept\n" \
  ".cfi_adjust_cfa_offset 8\n" \
  ".endr\n" \
  "mov $" #has_version ",%esi\n" \
  "call compart_before_lookup\n" \
  ".irp kept,rdx,rsi,rdi\n" \
  "pop %\\kept\n" \
  ".cfi_adjust_cfa_offset -8\n" \
  ".endr\n" \
  "jmp *%rax\n"

COMPART_DETAIL_ASM_FUNCTION(compart_dlsym, COMPART_DETAIL_LOOKUP_STUB(0));
COMPART_DETAIL_ASM_FUNCTION(compart_dlvsym, COMPART_DETAIL_LOOKUP_STUB(1));
// clang-format on
