#pragma once

#include <compart/arch/cpu.hpp>

#include "wire/guest.hpp"

// Into a sealed compartment and out of it: the key rights, the stack and the thread pointer. The way out
// believes only the thread pointer, which no store can change.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

using arch::word;

// Each compartment has the addresses that agree above this bit.
inline constexpr unsigned compartment_bits = 36;

// A thread of the application's, as the assembly sees it. Records are used again, and never freed.
struct alignas(arch::cache_line_size) crossing_record {
  word guest_pointer;  // zero unless the thread is in a compartment, or on the way
  word own_pointer;    // zero while no thread has the record
  word own_stack;      // where the application's stopped
  word own_rights;
  crossing_record* next;
};

struct crossing_table {
  word window, window_size;  // all compartments lie in it
  std::atomic<crossing_record*> first;
  word vector_width;  // of the registers to be cleared: 16, 32 or 64 bytes
  std::atomic<crossing_record*> hints[512];

  // Where the assembly looks before it searches.
  std::atomic<crossing_record*>& hint_for(word guest_pointer) {
    return hints[guest_pointer * 0x61C8'8647 >> 36 & 511];
  }
};

enum class stop_reason : word { returned, asked, system_call, fault };

struct stop {
  stop_reason reason;
  // Of a return, the result. Otherwise what the thread asks, and its stack pointer.
  arch::result_registers registers;

  [[nodiscard]] word question() const { return registers.integers[0]; }
  [[nodiscard]] word stack() const { return registers.integers[1]; }
};

// What compart_sealed_start takes off the stack. Further arguments follow.
struct start_frame {
  word integers[arch::integer_argument_registers], floats[arch::floating_argument_registers];
  word target;
  word caller;  // calls the target in r11, and goes on at compart_sealed_return

  // At the top of a stack. There is room above it for those, and for all that a callback's stub takes along.
  static start_frame& on(word top) { return *new (reinterpret_cast<void*>(top - 512)) start_frame; }
};

// What a trapped system call leaves on the library's stack, under the red zone.
struct system_call_frame {
  word number;  // and then the result
  word arguments[6];
  word kept[6], flags, return_address;

  static constexpr std::size_t distance = 128 + 15 * sizeof(word);  // from the stack pointer of the call
};

// What compart_sealed_resume takes off the stack.
struct resume_frame {
  word kept[6], return_address;
};

// A va_list with one zero in it.
struct list_of_zero {
  explicit list_of_zero(word place) : on_stack{place + offsetof(list_of_zero, zero)} {}

  std::uint32_t integers_used = 48, floats_used = 176;
  word on_stack, registers = 0, zero = 0;
};

extern "C" {
extern crossing_table compart_sealed_table;

// Goes on at `code`, which is one of the next three.
void compart_sealed_enter(crossing_record* record, word stack, word guest_pointer, arch::key_rights rights,
                          void (*code)(), stop* stopped);
void compart_sealed_start();
void compart_sealed_resume();
void compart_sealed_after_system_call();

// These run with a compartment's rights.
void compart_sealed_call();
void compart_sealed_return();
void compart_sealed_ask(wire::message* question);
void compart_sealed_system_call();
long compart_sealed_kernel(word, word, word, word, word, word, word number);

// The kernel starts this for every signal. It gives compart_sealed_on_signal the application's thread
// pointer, rights and stack, and returns with the thread pointer that that returns.
void compart_sealed_signal(int signal, siginfo_t* info, void* context);
word compart_sealed_on_signal(int signal, siginfo_t* info, void* context, word thread_pointer);

void compart_sealed_left();
void compart_sealed_redo();
}

// Has the interrupted library return from compart_sealed_enter.
inline void leave_after_fault(const arch::signal_context& context, const crossing_record& record) {
  constexpr greg_t trap_direction_and_alignment = 0x100 | 0x400 | 0x40000;
  greg_t* registers = context.native()->uc_mcontext.gregs;
  registers[REG_RDI] = static_cast<greg_t>(stop_reason::fault);
  registers[REG_R9] = reinterpret_cast<greg_t>(&record);
  registers[REG_RSP] = static_cast<greg_t>(record.own_stack);
  registers[REG_EFL] &= ~trap_direction_and_alignment;
  context.jump_to(reinterpret_cast<word>(compart_sealed_left));
}

// Makes a context look as if the signal had come at the way into the compartment.
inline void show_as_outside(ucontext_t& context, const crossing_record& record) {
  context.uc_mcontext.gregs[REG_RSP] = static_cast<greg_t>(record.own_stack);
  context.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(compart_sealed_left);
}

// Has the application's own code make a trapped system call again, from where none is trapped.
inline void redo_system_call(const arch::signal_context& context) {
  context.jump_to(reinterpret_cast<word>(compart_sealed_redo));
}

inline wire::stopped_registers registers_in(const arch::signal_context& context) {
  const auto at = [&](int place) { return static_cast<word>(context.native()->uc_mcontext.gregs[place]); };
  return {{at(REG_RIP), at(REG_RSP), at(REG_RBP), at(REG_RBX), at(REG_R12), at(REG_R13), at(REG_R14),
           at(REG_R15)}};
}

inline wire::stopped_registers registers_in(const system_call_frame& frame, word place) {
  const auto [r15, r14, r13, r12, rbx, rbp] = frame.kept;
  return {{frame.return_address, place + system_call_frame::distance, rbp, rbx, r12, r13, r14, r15}};
}

inline word vector_width() {
  return __builtin_cpu_supports("avx512f") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
}

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop

// clang-format off
// Finds the record in r9 for the thread pointer in rsi, or jumps to 8. It spoils rcx.
#define COMPART_DETAIL_FIND_RECORD \
  "imul $0x61C88647,%rsi,%rcx\nshr $36,%rcx\nand $511,%ecx\nlea compart_sealed_table(%rip),%r9\nmov 32(%r9,%rcx,8),%r9\n" \
  "test %r9,%r9\njz 5f\ncmp (%r9),%rsi\nje 7f\n" \
  "5:\nmov compart_sealed_table+16(%rip),%r9\n" \
  "6:\ntest %r9,%r9\njz 8f\n" \
  "cmp (%r9),%rsi\nje 7f\ncmp 8(%r9),%rsi\nje 7f\n" \
  "mov 32(%r9),%r9\njmp 6b\n7:\n"

// The application's stack as compart_sealed_enter leaves it.
#define COMPART_DETAIL_ENTERED_CFI ".cfi_def_cfa %rsp,88\n.cfi_offset %rip,-8\n" COMPART_DETAIL_SAVED_REGISTERS_CFI
#define COMPART_DETAIL_LABEL(name) ".weak " #name "\n.hidden " #name "\n" #name ":\n"

// The record's earlier values wait on the stack, since a signal handler may have interrupted another crossing. The
// registers are cleared, or the library could spill what the application left in them. rbx takes the application's
// rights along, which saves the way out a second change if the library gives them back.
COMPART_DETAIL_ASM_FUNCTION(compart_sealed_enter, COMPART_DETAIL_SAVE_REGISTERS R"(
  push %r9
  push (%rdi)
  push 16(%rdi)
  push 24(%rdi)
  .cfi_def_cfa %rsp,88
  mov %rdx,%r10
  mov %ecx,%r11d
  xor %ecx,%ecx
  rdpkru
  mov %eax,%ebx
  mov %rax,24(%rdi)
  mov %rsp,16(%rdi)
  mov %r10,(%rdi)
  .irp r,ebp,edi,r9d,r12d,r13d,r14d,r15d
  xor %\r,%\r
  .endr
  cmpq $32,compart_sealed_table+24(%rip)
  jb 2f
  je 1f
  .irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  vpxord %xmm\n,%xmm\n,%xmm\n
  .endr
1:
  vzeroupper
2:
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  pxor %xmm\n,%xmm\n
  .endr
  wrfsbase %r10
  mov %rsi,%rsp
  .cfi_undefined %rip
  mov %r11d,%eax
  wrpkru
  jmp *%r8
)" COMPART_DETAIL_LABEL(compart_sealed_start) R"(
  endbr64
  .irp r,rdi,rsi,rdx,rcx,r8,r9
  pop %\r
  .endr
  .irp n,0,1,2,3,4,5,6,7
  movq 8*\n(%rsp),%xmm\n
  .endr
  mov 64(%rsp),%r11
  mov 72(%rsp),%r10
  add $80,%rsp
  mov $8,%eax
  jmp *%r10
)" COMPART_DETAIL_LABEL(compart_sealed_call) R"(
  endbr64
  call *%r11
)" COMPART_DETAIL_LABEL(compart_sealed_return) R"(
  endbr64
  mov %rax,%r10
  mov %rdx,%r11
  xor %edi,%edi
.Lcompart_sealed_leave:
  mov %ebx,%eax
  and $-4,%eax
  xor %ecx,%ecx
  xor %edx,%edx
  wrpkru
  rdfsbase %rsi
)" COMPART_DETAIL_FIND_RECORD R"(
  cmp 24(%r9),%eax
  je 3f
  mov 24(%r9),%eax
  xor %ecx,%ecx
  wrpkru
3:
  cld
  mov 16(%r9),%rsp
)" COMPART_DETAIL_ENTERED_CFI R"(
  mov 8(%r9),%rax
  wrfsbase %rax
)" COMPART_DETAIL_LABEL(compart_sealed_left) R"(
  mov 24(%rsp),%rax
  mov %rdi,(%rax)
  mov %r10,8(%rax)
  mov %r11,16(%rax)
  movq %xmm0,24(%rax)
  movq %xmm1,32(%rax)
  mov 16(%rsp),%rax
  mov %rax,(%r9)
  mov 8(%rsp),%rax
  mov %rax,16(%r9)
  mov (%rsp),%rax
  mov %rax,24(%r9)
  add $32,%rsp
  .cfi_def_cfa_offset 56
)" COMPART_DETAIL_RESTORE_REGISTERS R"(
  ret
8:
  .cfi_undefined %rip
  ud2
)" COMPART_DETAIL_LABEL(compart_sealed_ask) R"(
  endbr64
  mov %rdi,%r10
  mov $1,%edi
.Lcompart_sealed_stop:
  .irp r,rbp,rbx,r12,r13,r14,r15
  push %\r
  .endr
  mov %rsp,%r11
  xor %ebx,%ebx
  jmp .Lcompart_sealed_leave
)" COMPART_DETAIL_LABEL(compart_sealed_resume) R"(
  endbr64
  .irp r,r15,r14,r13,r12,rbx,rbp
  pop %\r
  .endr
  ret
)"
// A system call keeps every register but rax, rcx and r11, and rcx has the address after it.
COMPART_DETAIL_LABEL(compart_sealed_system_call) R"(
  lea -128(%rsp),%rsp
  push %rcx
  pushfq
  .irp r,rbp,rbx,r12,r13,r14,r15,r9,r8,r10,rdx,rsi,rdi,rax
  push %\r
  .endr
  mov %rsp,%rbx
  sub $2752,%rsp
  and $-64,%rsp
  .irp n,0,1,2,3,4,5,6,7
  movq $0,512+8*\n(%rsp)
  .endr
  mov $0xE7,%eax
  xor %edx,%edx
  xsave64 (%rsp)
  mov %rbx,%r10
  mov $2,%edi
  call .Lcompart_sealed_stop
  mov $0xE7,%eax
  xor %edx,%edx
  xrstor64 (%rsp)
  mov %rbx,%rsp
)" COMPART_DETAIL_LABEL(compart_sealed_after_system_call) R"(
  endbr64
  .irp r,rax,rdi,rsi,rdx,r10,r8,r9,r15,r14,r13,r12,rbx,rbp
  pop %\r
  .endr
  popfq
  pop %rcx
  lea 128(%rsp),%rsp
  jmp *%rcx
)" COMPART_DETAIL_LABEL(compart_sealed_kernel) R"(
  endbr64
  mov %rcx,%r10
  mov 8(%rsp),%rax
  syscall
  ret
)" COMPART_DETAIL_LABEL(compart_sealed_redo) R"(
  lea -128(%rsp),%rsp
  push %rcx
  syscall
  pop %rcx
  lea 128(%rsp),%rsp
  jmp *%rcx
)");

// It stores nothing before it is on a stack of the application's, so a second signal may come at any point.
COMPART_DETAIL_ASM_FUNCTION(compart_sealed_signal, R"(
  endbr64
  mov %rdx,%r8
  mov %rsi,%r10
  rdfsbase %rsi
  mov %rsi,%rax
  sub compart_sealed_table(%rip),%rax
  cmp compart_sealed_table+8(%rip),%rax
  jb 1f
  mov %rsp,%rax
  sub compart_sealed_table(%rip),%rax
  cmp compart_sealed_table+8(%rip),%rax
  jae 8f
1:
)" COMPART_DETAIL_FIND_RECORD R"(
  cmpq $0,(%r9)
  je 8f
  mov 24(%r9),%eax
  xor %ecx,%ecx
  xor %edx,%edx
  wrpkru
  mov %rsp,%rax
  xor (%r9),%rax
  shr $36,%rax
  mov 8(%r9),%rax
  jz 2f
  wrfsbase %rax
8:
  push %rsi
  .cfi_def_cfa_offset 16
  mov %rsi,%rcx
  mov %r10,%rsi
  mov %r8,%rdx
  call compart_sealed_on_signal
  pop %rsi
  .cfi_def_cfa_offset 8
  wrfsbase %rax
  ret
2:
  mov %rsp,%rbx
  mov 16(%r9),%rsp
)" COMPART_DETAIL_ENTERED_CFI R"(
  wrfsbase %rax
  push %rsi
  .cfi_def_cfa_offset 96
  mov %rsi,%rcx
  mov %r10,%rsi
  mov %r8,%rdx
  call compart_sealed_on_signal
  wrfsbase %rax
  lea 8(%rbx),%rsp
  .cfi_undefined %rip
  mov $15,%eax
  syscall
)");
// clang-format on
