// The code that leads from an instruction of a module to a COMPART_PATCH_AT, and back.

#include <cpuid.h>

#include <list>

#include "../claims.hpp"
#include "../prepared_patch.hpp"
#include "windows.hpp"

// It is copied for each hook. It keeps a compart::registers below the red zone, and all else that XSAVE has
// but the key rights below that. The three words at its end are the hook's function, its site, and what to
// save.
extern "C" [[gnu::visibility("hidden")]] const char compart_hook_code[], compart_hook_words[],
    compart_hook_end[];

static_assert(offsetof(compart::registers, rflags) == 128 && offsetof(compart::registers, xmm) == 144 &&
              sizeof(compart::registers) == 416);

asm(R"(
  .macro compart_each_register way
  .set .Lcompart_offset, 0
  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
  .ifnc \name, rsp
  .ifc \way, save
  mov %\name, .Lcompart_offset(%rsp)
  .else
  mov .Lcompart_offset(%rsp), %\name
  .endif
  .endif
  .set .Lcompart_offset, .Lcompart_offset + 8
  .endr
  .endm

  .pushsection .rodata
  .globl compart_hook_code, compart_hook_words, compart_hook_end
  .hidden compart_hook_code, compart_hook_words, compart_hook_end
compart_hook_code:
  lea -544(%rsp), %rsp
  compart_each_register save
  pushfq
  popq 128(%rsp)
  cld
  lea 544(%rsp), %rax
  mov %rax, 32(%rsp)
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups %xmm\number, 144 + 16 * \number(%rsp)
  .endr
  mov %rsp, %rbx
  sub $2688, %rsp
  and $-64, %rsp
  xor %edx, %edx
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  mov %rdx, 512 + 8 * \number(%rsp)
  .endr
  mov 3f(%rip), %eax
  xsave64 (%rsp)
  mov %rbx, %rdi
  mov 2f(%rip), %rsi
  call *1f(%rip)
  mov %rax, %rbp
  mov 3f(%rip), %eax
  xor %edx, %edx
  xrstor64 (%rsp)
  mov %rbx, %rsp
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups 144 + 16 * \number(%rsp), %xmm\number
  .endr
  test %rbp, %rbp
  jz 4f
  mov %rbp, 32(%rsp)
  compart_each_register restore
  mov 32(%rsp), %rsp
  ret
compart_hook_words:
1: .quad 0
2: .quad 0
3: .quad 0
4:
  pushq 128(%rsp)
  popfq
  compart_each_register restore
  lea 544(%rsp), %rsp
compart_hook_end:
  .popsection
  .purgem compart_each_register
)");

namespace compart::detail {
namespace {

// x87, SSE, AVX and AVX-512, as far as the kernel has them on.
word state_to_save() {
  unsigned unused = 0, features = 0, enabled = 0;
  if (__get_cpuid(1, &unused, &unused, &features, &unused) == 0 || (features & bit_OSXSAVE) == 0)
    refuse("COMPART_PATCH_AT needs a CPU with XSAVE");
  asm("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
  return enabled & 0xE7;
}

class hook_writer {
 public:
  hook_writer(prepared_patch& patch, word base) : patch_{patch}, base_{base} {}

  void add_site(word address, const way_to_caller& way_back) {
    hooks_.emplace(address, hook{static_cast<std::uint32_t>(hooks_.size()), out_.code.size()});
    add_fixup(out_.code.size() + offsetof(hook_site, address), plan::base::running, address - base_);
    add_fixup(out_.code.size() + offsetof(hook_site, base), plan::base::running, 0);
    out_.put_number(hook_site{0, 0, way_back});
  }

  void add_window(const window& moved) {
    const word start = moved.range.begin, target = out_.code.size();
    for (const decoded_instruction& each : moved.instructions) {
      if (each.address != start) patch_.moved[each.address - base_] = out_.code.size();
      if (hooks_.contains(each.address)) add_hook(hooks_.at(each.address));
      out_.move(each);
    }
    out_.jump(moved.instructions.back().end());
    patch_.exits.push_back({out_.references.back().offset, moved.instructions.back().end() - base_});

    // The byte that a lone one borrows is still the start of an instruction.
    const bool borrows_byte = moved.instructions.back().end() == start + 1 && moved.island != 0;
    const address_range inside{start + 1, borrows_byte ? 0 : moved.range.size - 1};
    if (moved.island != 0) {
      add_edit(start, {'\xEB', static_cast<char>(moved.island - start - 2)}, 0, inside);
      add_edit(moved.island, {'\xE9', 0, 0, 0, 0}, target, {moved.island, jump_size});
    } else {
      add_edit(start, {'\xE9', 0, 0, 0, 0}, target, inside);
    }
    patch_.functions.push_back({start - base_,
                                moved.range.size,
                                0,
                                static_cast<std::uint32_t>(patch_.names.size()),
                                false,
                                false,
                                false,
                                {}});
    patch_.names += fmt::format("the code at {:#x}", start - base_) + '\0';
  }

  void finish() {
    for (const assembler::reference& each : out_.references)
      patch_.fixups.push_back(
          {each.offset, each.from, each.target - base_, 0, each.as, plan::base::running, {}});
    patch_.image = patch_.trampolines = out_.code;
    patch_.span = round_up(out_.code.size(), arch::page_size);
  }

 private:
  struct hook {
    std::uint32_t number;
    std::size_t site;
  };

  void add_fixup(std::size_t offset, plan::base of, word value, std::uint32_t variable = 0) {
    patch_.fixups.push_back({offset, 0, value, variable, plan::form::absolute64, of, {}});
  }

  void add_hook(const hook& added) {
    out_.code.append(compart_hook_code, compart_hook_words);
    add_fixup(out_.code.size(), plan::base::variable, 0, added.number);
    add_fixup(out_.code.size() + sizeof(word), plan::base::own, added.site);
    for (const word each : {word{0}, word{0}, state_to_save()}) out_.put_number(each);
    out_.code.append(compart_hook_words + 3 * sizeof(word), compart_hook_end);
  }

  void add_edit(word address, const std::string& after, word target, address_range unsafe) {
    plan::edit made{address - base_,
                    target,
                    unsafe.begin - base_,
                    unsafe.size,
                    0,
                    static_cast<std::uint8_t>(after.size()),
                    1,
                    {},
                    {},
                    {}};
    std::ranges::copy(code_claims::first_bytes_of({address, after.size()}), made.before);
    std::ranges::copy(after, made.after);
    patch_.edits.push_back(made);
  }

  prepared_patch& patch_;
  word base_;
  assembler out_;
  std::map<word, hook> hooks_;
};

}  // namespace

void plan_hooks(prepared_patch& patch, const os::elf_module& module, std::span<const word> addresses) {
  hook_writer writer{patch, module.base()};
  const branch_targets targets{module};
  std::list<window_finder> finders;  // the windows point into them
  std::vector<window> windows;
  for (const word each : addresses) {
    const word address = module.base() + each;
    const unwound_function function = function_around(address);
    try {
      if ((module.protection_at(address) & PROT_EXEC) == 0) refuse("the file has no code there");
      finders.emplace_back(module, targets, address, function).cover(address, windows);
    } catch (const std::runtime_error& error) {
      refuse("COMPART_PATCH_AT({:#x}) cannot be placed: {}", each, error.what());
    }
    writer.add_site(address, function.way_back);
    patch.hooks.push_back(fmt::format("_Z16compart_patch_atILm{}EE", each));
    if (function.way_back.from == way_to_caller::base::unknown)
      patch.remarks += fmt::format("; no unwind data lets the hook at {:#x} return from its function", each);
  }
  for (const window& each : windows) writer.add_window(each);
  writer.finish();
}

}  // namespace compart::detail
