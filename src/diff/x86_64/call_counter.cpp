#include <compart/describe/call_counts.hpp>

#include "../entries.hpp"

namespace compart::diff {

// As call_counts::add_call does. At a function's entry the flags and the red zone are free.
assembler call_counter(word function) {
  using detail::call_counts;
  static_assert(sizeof(call_counts::slot) == 128 && offsetof(call_counts::slot, thread) == 64 &&
                call_counts::hash_bits == 8);
  assembler out;
  const auto go_back = [&](std::size_t place) {
    out.put({0xEB, static_cast<unsigned>(place - out.code.size() - 2)});
  };
  out.put({0x48, 0x89, 0x44, 0x24, 0xF8});              // mov %rax,-8(%rsp)
  out.put({0x48, 0x89, 0x4C, 0x24, 0xF0});              // mov %rcx,-16(%rsp)
  out.put({0x64, 0x48, 0x8B, 0x0C, 0x25, 0, 0, 0, 0});  // mov %fs:0,%rcx
  out.put({0x69, 0xC1});                                // imul $factor,%ecx,%eax
  out.put_number(call_counts::hash_factor);
  out.put({0xC1, 0xE8, 24, 0xC1, 0xE0, 7});  // shr $24,%eax; shl $7,%eax
  out.put({0x48, 0x03, 0x05});               // add counts(%rip),%rax
  const std::size_t distance = out.code.size();
  out.put_number(std::int32_t{});

  const std::size_t look = out.code.size();
  out.put({0x48, 0x39, 0x48, 64, 0x75, 18});  // cmp %rcx,64(%rax); jne other
  out.put({0x48, 0xFF, 0x00});                // incq (%rax)
  const std::size_t done = out.code.size();
  out.put({0x48, 0x8B, 0x44, 0x24, 0xF8});  // mov -8(%rsp),%rax
  out.put({0x48, 0x8B, 0x4C, 0x24, 0xF0});  // mov -16(%rsp),%rcx
  out.jump(function);

  out.put({0x48, 0x83, 0x78, 64, call_counts::for_all_others});  // other: cmpq $1,64(%rax)
  out.put({0x72, 14, 0x77, 6});                                  // jb free; ja next
  out.put({0xF0, 0x48, 0xFF, 0x00});                             // lock incq (%rax)
  go_back(done);
  out.put({0x48, 0x83, 0xE8, 0x80});  // next: sub $-128,%rax
  go_back(look);
  out.put({0x48, 0x89, 0x54, 0x24, 0xE8});      // free: mov %rdx,-24(%rsp)
  out.put({0x48, 0x89, 0xC2, 0x31, 0xC0});      // mov %rax,%rdx; xor %eax,%eax
  out.put({0xF0, 0x48, 0x0F, 0xB1, 0x4A, 64});  // lock cmpxchg %rcx,64(%rdx)
  out.put({0x48, 0x89, 0xD0});                  // mov %rdx,%rax
  out.put({0x48, 0x8B, 0x54, 0x24, 0xE8});      // mov -24(%rsp),%rdx
  go_back(look);

  out.code[distance] = static_cast<char>(out.code.size() - look);
  out.references.push_back({out.code.size(), 0, detail::plan::form::absolute64, 0});
  out.put_number(word{});
  return out;
}

}  // namespace compart::diff
