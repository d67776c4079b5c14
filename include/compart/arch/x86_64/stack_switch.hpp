#pragma once

#include <cstddef>

#include <compart/arch/x86_64/calling_convention.hpp>
#include <compart/arch/x86_64/key_rights.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

struct stack_link {
  void* application;  // where the application's stack stopped, written by compart_enter_library
  void* library;      // where the library's stack starts
};

// All that the way back from a library trusts. It opens the read-only page named compart_module.
struct anchor {
  std::ptrdiff_t thread_slot;  // from the thread pointer to a checked pointer to the innermost stack_link
  key_rights key_bits;         // zero without protection keys
  key_rights locked_bits;      // of key_bits, those that are set while a library runs
  word encoding = encoding_factor, decoding = decoding_factor;
};

struct two_words {
  word first, second;
};

extern "C" {
// Calls target with six integer arguments on link's library stack, under the rights given (zero leaves them
// alone). It returns properly even if the library has overwritten every register and its whole stack.
word compart_enter_library(const word* arguments, void* target, stack_link* link, key_rights locked);

// Calls function(a, b, c) and passes on both words of its result, with the caller's registers as they were.
two_words compart_call_restoring(const void* a, void* b, void* c, void* function);

// Calls back on the application's stack. To an unwinder its caller is the caller of compart_enter_library,
// so an exception neither runs library code with SAFE open nor reads the library's stack.
void compart_call_application(const stack_link* link, void (*function)(void*), void* argument);
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

#define COMPART_DETAIL_SAVED_REGISTERS_CFI                             \
  ".cfi_offset %rbp,-16\n.cfi_offset %rbx,-24\n.cfi_offset %r12,-32\n" \
  ".cfi_offset %r13,-40\n.cfi_offset %r14,-48\n.cfi_offset %r15,-56\n"

// clang-format off
#define COMPART_DETAIL_SAVE_REGISTERS \
  "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp,-16\nmov %rsp,%rbp\n.cfi_def_cfa_register %rbp\n" \
  "push %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n" COMPART_DETAIL_SAVED_REGISTERS_CFI
#define COMPART_DETAIL_RESTORE_REGISTERS \
  "mov (%rsp),%r15\nmov 8(%rsp),%r14\nmov 16(%rsp),%r13\nmov 24(%rsp),%r12\nmov 32(%rsp),%rbx\n" \
  "mov 40(%rsp),%rbp\nadd $48,%rsp\n.cfi_def_cfa_offset 8\n"

// Decodes the thread's innermost level in rsi, and ends the process unless it is one. It spoils rdx.
#define COMPART_DETAIL_DECODE_LEVEL \
  "imul compart_module+24(%rip),%rsi\nlea -1(%rsi),%rdx\nshr $47,%rdx\njnz 9f\n"
#define COMPART_DETAIL_REPORT_DAMAGE "9:\nand $-16,%rsp\ncall compart_report_damage\n"

COMPART_DETAIL_ASM_FUNCTION(compart_enter_library, COMPART_DETAIL_SAVE_REGISTERS R"(
  mov %rsp,(%rdx)
  mov 8(%rdx),%rsp
  mov %rsi,%rbx
  mov %ecx,%eax
  mov 8(%rdi),%rsi
  mov 16(%rdi),%r10
  mov 24(%rdi),%r11
  mov 32(%rdi),%r8
  mov 40(%rdi),%r9
  mov (%rdi),%rdi
  test %eax,%eax
  jz 1f
  xor %ecx,%ecx
  xor %edx,%edx
  wrpkru
1:
  mov %r10,%rdx
  mov %r11,%rcx
  call *%rbx
  mov %rax,%rdi
  mov compart_module(%rip),%rsi
  mov %fs:(%rsi),%rsi
)" COMPART_DETAIL_DECODE_LEVEL R"(
  mov compart_module+8(%rip),%r8d
  test %r8d,%r8d
  jz 2f
  not %r8d
  xor %ecx,%ecx
  rdpkru
  and %r8d,%eax
  wrpkru
2:
  mov (%rsi),%rsp
  .cfi_def_cfa %rsp,56
  mov %rdi,%rax
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
)" COMPART_DETAIL_REPORT_DAMAGE);

COMPART_DETAIL_ASM_FUNCTION(compart_call_restoring, COMPART_DETAIL_SAVE_REGISTERS R"(
  push %rax
  .cfi_def_cfa %rsp,64
  call *%rcx
  pop %rcx
  .cfi_def_cfa_offset 56
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
)");

COMPART_DETAIL_ASM_FUNCTION(compart_call_application, R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp,-16
  mov %rsp,%rbp
  .cfi_remember_state
  mov (%rdi),%rsp
  .cfi_def_cfa_offset 56
)" COMPART_DETAIL_SAVED_REGISTERS_CFI R"(
  sub $8,%rsp
  .cfi_def_cfa_offset 64
  mov %rdx,%rdi
  call *%rsi
  mov %rbp,%rsp
  .cfi_restore_state
  pop %rbp
  .cfi_def_cfa_offset 8
  ret
)");
// clang-format on
