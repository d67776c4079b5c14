#pragma once

#include <compart/arch/x86_64/export_stub.hpp>
#include <compart/arch/x86_64/key_rights.hpp>

// The gate for a function whose signature is unknown. Nobody knows how many of its arguments lie on the
// stack, so the call stays on that stack, and the return address moves to the level to make room for ours.
//
// While the library runs, r12 holds the function's record, and rbx points to an unwinder_record: an unwinder
// has the library's rights, and cannot read the level.

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Where the assembly expects what it reads and writes, beside plain_layout.
namespace named_layout {
inline constexpr std::size_t process_safe = 32, process_needs_xsave = 56, level_named = 120;
inline constexpr std::size_t named_caller = 8, named_arguments = 64;
inline constexpr std::size_t function_target = 8, function_owner = 16, function_site = 24;
inline constexpr std::size_t owner_code = 0, owner_counter = 16;
}  // namespace named_layout

struct unwinder_record {
  word return_address, rbx, r12;
};

// What a handler finds on the stack, and may change. The vector and x87 registers are kept for it.
struct call_registers {
  word arguments[integer_argument_registers];
  word rax, r11, rbx, r12, r13, r14, r15, rbp, return_address;

  [[nodiscard]] word stack_pointer() const { return reinterpret_cast<word>(&return_address); }
  [[nodiscard]] word function_at_entry() const { return r11; }
  [[nodiscard]] word function_in_progress() const { return r12; }
  [[nodiscard]] key_rights rights_at_return() const { return static_cast<key_rights>(r11); }

  [[nodiscard]] caller_registers caller() const { return {return_address, rbx, rbp, r12, r13, r14, r15}; }
  void return_to(const caller_registers& kept) {
    return_address = kept.return_address;
    rbx = kept.rbx, rbp = kept.rbp, r12 = kept.r12, r13 = kept.r13, r14 = kept.r14, r15 = kept.r15;
  }

  // For compart_named_call.
  void prepare_call(void* place_for_unwinder, word target) {
    *static_cast<unwinder_record*>(place_for_unwinder) = {return_address, rbx, r12};
    rbx = reinterpret_cast<word>(place_for_unwinder);
    r12 = r11;
    r11 = target;
  }
  void pass_exception_on() { arguments[0] = rax; }
};

extern "C" {
// Where a stub leads. The first needs only a key, and leaves all that is unusual to the second, which jumps
// to where compart_begin_named(call_registers&) says.
void compart_enter_named_with_key();
void compart_enter_named();

void compart_named_call();
// The return address that the library sees. Unless only a key has to be opened, it jumps to where
// compart_end_named says.
void compart_named_return();
// The landing pad, which does the same with compart_end_unwound.
void compart_named_landing();
void compart_just_return();
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
// The return address is at rbx, rbx at rbx + 8, and r12 at rbx + 16.
#define COMPART_DETAIL_NAMED_CFI \
  ".cfi_escape 0x10,16,2,0x73,0\n.cfi_escape 0x10,3,2,0x73,8\n.cfi_escape 0x10,12,2,0x73,16\n"

// A library's call to itself passes straight through, and so does its tail call.
#define COMPART_DETAIL_PASS_OWN_CALL \
  "endbr64\n" \
  "mov %rcx,-16(%rsp)\n" \
  "mov 16(%r11),%r10\n" \
  "mov (%rsp),%rcx\n" \
  "sub (%r10),%rcx\n" \
  "cmp 8(%r10),%rcx\n" \
  "jb 1f\n" \
  "lea compart_named_return(%rip),%rcx\n" \
  "cmp (%rsp),%rcx\n" \
  "jne 2f\n" \
  "cmp 16(%r12),%r10\n" \
  "jne 2f\n" \
  "1:\n" \
  "mov -16(%rsp),%rcx\n" \
  "jmp *8(%r11)\n" \
  "2:\n"

// Calls r10 with the call_registers, and jumps to its result. XSAVE takes the x87 stack and zmm0 to zmm15.
COMPART_DETAIL_ASM_FUNCTION(compart_with_registers, R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp,-16
  mov %rsp,%rbp
  .cfi_def_cfa_register %rbp
  .irp kept,r15,r14,r13,r12,rbx,r11,rax,r9,r8,rcx,rdx,rsi,rdi
  push %\kept
  .endr
  mov %rsp,%rdi
  sub $1664,%rsp
  and $-64,%rsp
  cmpl $0,compart_module+56(%rip)
  je 1f
  xor %edx,%edx
  .irp n,0,1,2,3,4,5,6,7
  mov %rdx,512+8*\n(%rsp)
  .endr
  mov $0x47,%eax
  xsave (%rsp)
  call *%r10
  mov %rax,%r10
  xor %edx,%edx
  mov $0x47,%eax
  xrstor (%rsp)
  jmp 2f
1:
  fxsave (%rsp)
  call *%r10
  mov %rax,%r10
  fxrstor (%rsp)
2:
  lea -104(%rbp),%rsp
  .irp kept,rdi,rsi,rdx,rcx,r8,r9,rax,r11,rbx,r12,r13,r14,r15,rbp
  pop %\kept
  .endr
  .cfi_def_cfa %rsp,8
  .cfi_restore %rbp
  jmp *%r10
)");

COMPART_DETAIL_ASM_FUNCTION(compart_enter_named, COMPART_DETAIL_PASS_OWN_CALL R"(
  mov -16(%rsp),%rcx
  lea compart_begin_named(%rip),%r10
  jmp compart_with_registers
)");

COMPART_DETAIL_ASM_FUNCTION(compart_enter_named_with_key, COMPART_DETAIL_PASS_OWN_CALL R"(
  mov %rax,-8(%rsp)
  mov %rdx,-24(%rsp)
  xor %ecx,%ecx
  rdpkru
  test %eax,compart_module+8(%rip)
  jnz 3f
  mov %rsp,%rdx
  sub compart_module+32(%rip),%rdx
  cmp compart_module+40(%rip),%rdx
  jb 3f
  mov compart_module(%rip),%rdx
  cmp %cl,%fs:8(%rdx)
  jne 3f
  mov %fs:(%rdx),%r10
  imul compart_module+24(%rip),%r10
  lea -1(%r10),%rcx
  shr $47,%rcx
  jnz 3f
  mov 16(%r10),%r10
  test %r10,%r10
  jz 3f
  mov 48(%r10),%rcx
  mov %rcx,%fs:(%rdx)
  mov %rsp,(%r10)
  movq $0,120(%r10)
  mov 8(%r10),%rdx
  mov (%rsp),%rcx
  mov %rcx,(%rdx)
  mov %rbx,8(%rdx)
  mov %r12,16(%rdx)
  mov %rcx,128(%r10)
  mov %rbx,136(%r10)
  mov %rbp,144(%r10)
  mov %r12,152(%r10)
  mov %r13,160(%r10)
  mov %r14,168(%r10)
  mov %r15,176(%r10)
  mov %rdx,%rbx
)" COMPART_DETAIL_NAMED_CFI R"(
  mov %r11,%r12
  lea 24(%r11),%rcx
  mov %rcx,32(%r10)
  mov 16(%r11),%rcx
  mov 16(%rcx),%rcx
  incq (%r10,%rcx)
  mov %rdi,184(%r10)
  mov %rsi,192(%r10)
  mov -24(%rsp),%r11
  mov %r11,200(%r10)
  mov -16(%rsp),%rcx
  mov %rcx,208(%r10)
  mov %r8,216(%r10)
  mov %r9,224(%r10)
  mov %rcx,%r10
  or compart_module+12(%rip),%eax
  xor %ecx,%ecx
  xor %edx,%edx
  wrpkru
  mov %r11,%rdx
  mov %r10,%rcx
  mov -8(%rsp),%rax
  mov 8(%r12),%r11
  jmp compart_named_call
3:
  .cfi_offset 16,-8
  .cfi_restore %rbx
  .cfi_restore %r12
  mov -8(%rsp),%rax
  mov -16(%rsp),%rcx
  mov -24(%rsp),%rdx
  lea compart_begin_named(%rip),%r10
  jmp compart_with_registers
)");

// The way back spoils only rcx and r8 to r11, which are free in the Windows convention too.
COMPART_DETAIL_ASM_FUNCTION(compart_named_call, R"(
  .cfi_personality 0x1b,compart_unwind_named
)" COMPART_DETAIL_NAMED_CFI R"(
  add $8,%rsp
  .cfi_def_cfa_offset 0
  call *%r11
  .weak compart_named_return
  .hidden compart_named_return
compart_named_return:
  sub $8,%rsp
  .cfi_def_cfa_offset 8
  mov compart_module+8(%rip),%r11d
  test %r11d,%r11d
  jz 2f
  mov %rax,%r8
  mov %rdx,%r9
  mov compart_module(%rip),%r10
  mov %fs:(%r10),%r10
  imul compart_module+24(%rip),%r10
  xor %ecx,%ecx
  rdpkru
  not %r11d
  xchg %eax,%r11d
  and %r11d,%eax
  wrpkru
  lea -1(%r10),%rax
  shr $47,%rax
  jnz 1f
  test %r11d,compart_module+12(%rip)
  jz 1f
  cmp %rsp,(%r10)
  jne 1f
  lea 24(%r12),%rax
  cmp %rax,32(%r10)
  jne 1f
  cmp %rcx,120(%r10)
  jne 1f
  .cfi_remember_state
  mov 128(%r10),%rax
  mov %rax,(%rsp)
  mov 144(%r10),%rbp
  mov 152(%r10),%r12
  mov 160(%r10),%r13
  mov 168(%r10),%r14
  mov 176(%r10),%r15
  mov 136(%r10),%rbx
  .cfi_offset 16,-8
  .cfi_restore %rbx
  .cfi_restore %r12
  mov 24(%r10),%rax
  mov 48(%rax),%rax
  mov compart_module(%rip),%rdx
  mov %rcx,32(%r10)
  mov %rax,%fs:(%rdx)
  mov %r8,%rax
  mov %r9,%rdx
  ret
1:
  .cfi_restore_state
  mov %r8,%rax
  mov %r9,%rdx
2:
  lea compart_end_named(%rip),%r10
  jmp compart_with_registers
)");

COMPART_DETAIL_ASM_FUNCTION(compart_named_landing, COMPART_DETAIL_NAMED_CFI R"(
  .cfi_def_cfa_offset 0
  endbr64
  sub $8,%rsp
  .cfi_def_cfa_offset 8
  lea compart_end_unwound(%rip),%r10
  jmp compart_with_registers
)");

COMPART_DETAIL_ASM_FUNCTION(compart_just_return, "endbr64\nret");
// clang-format on
