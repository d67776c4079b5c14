#pragma once

#include <cstddef>

#include <compart/arch/x86_64/stack_switch.hpp>

// The whole gate for a call that needs only the table, the stack and a key. It is assembly because a write to
// the key rights waits for every instruction before it, so each one shows in the time of a short call.

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Where the assembly expects what it reads and writes. The gate checks these against its types.
namespace plain_layout {
inline constexpr std::size_t thread_has_fresh_handler = 8;
inline constexpr std::size_t level_inner = 16, level_outer = 24, level_site = 32, level_pinned = 40,
                             level_self = 48;
inline constexpr std::size_t route_library = 0, route_slot_offset = 8, route_site = 16, route_counter = 24;
}  // namespace plain_layout

// Ends in compart_call_in_full unless the key is open, the thread has a level ready, no signal handler has
// just begun, and nothing replaces the function. An unwinder that passes it calls compart_unwind_plain. The
// gate defines those two. Otherwise the second word of the result is zero.
extern "C" two_words compart_call_plain(word, word, word, word, word, const void* route);

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_call_plain, R"(
  .cfi_personality 0x1b,compart_unwind_plain
  mov %rdx,%r10
  mov %rcx,%r11
)" COMPART_DETAIL_SAVE_REGISTERS R"(
  .cfi_remember_state
  mov compart_module(%rip),%r12
  xor %ecx,%ecx
  mov %fs:(%r12),%r13
  mov compart_module+24(%rip),%rbx
  imul %r13,%rbx
  rdpkru
  test %eax,compart_module+8(%rip)
  jnz 2f
  lea -1(%rbx),%rdx
  shr $47,%rdx
  jnz 2f
  cmp %cl,%fs:8(%r12)
  jne 2f
  mov 16(%rbx),%rbx
  test %rbx,%rbx
  jz 2f
  mov 48(%rbx),%rdx
  mov %rdx,%fs:(%r12)
  mov (%r9),%rdx
  mov (%rdx),%r14
  mov 8(%r9),%r15
  add %r14,%r15
  mov %r15,40(%rbx)
  cmp (%rdx),%r14
  jne 1f
  mov (%r15),%r14
  test %r14,%r14
  jz 1f
  mov 24(%r9),%rdx
  incq (%rbx,%rdx)
  mov 16(%r9),%r9
  mov %r9,32(%rbx)
  mov %rsp,(%rbx)
  mov 8(%rbx),%rsp
  or compart_module+12(%rip),%eax
  xor %edx,%edx
  wrpkru
  mov %r10,%rdx
  mov %r11,%rcx
  call *%r14
  mov %rax,%rdi
  mov compart_module(%rip),%r8
  mov %fs:(%r8),%rsi
)" COMPART_DETAIL_DECODE_LEVEL R"(
  mov compart_module+8(%rip),%r9d
  not %r9d
  xor %ecx,%ecx
  rdpkru
  and %r9d,%eax
  wrpkru
  mov (%rsi),%rsp
  .cfi_def_cfa %rsp,56
  mov 24(%rsi),%rax
  mov 48(%rax),%rax
  mov %rcx,32(%rsi)
  mov %rcx,40(%rsi)
  mov %rax,%fs:(%r8)
  mov %rdi,%rax
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
  .cfi_restore_state
1:
  mov %rcx,40(%rbx)
  mov %r13,%fs:(%r12)
2:
  .cfi_def_cfa %rsp,56
  mov %r10,%rdx
  mov %r11,%rcx
  mov 16(%r9),%r9
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  jmp compart_call_in_full
)" COMPART_DETAIL_REPORT_DAMAGE);
// clang-format on
