#pragma once

#include <elf.h>

#include <cstddef>
#include <cstring>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

inline constexpr Elf64_Half elf_machine = EM_X86_64;

inline constexpr char loader_name[] = "ld-linux-x86-64.so.2";

constexpr bool may_be_lazy(const Elf64_Rela& relocation) {
  return ELF64_R_TYPE(relocation.r_info) == R_X86_64_JUMP_SLOT;
}

constexpr bool runs_resolver(const Elf64_Rela& relocation) {
  return ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE;
}

// Whether a relocation stores nothing but its symbol's address.
constexpr bool stores_symbol_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
         (type == R_X86_64_64 && relocation.r_addend == 0);
}

// Visits the 32-bit distance in each `lea target(%rip),%register`, which is how code takes the address of a
// function of its own module. The distance counts from its own end. Some are chance bytes of other
// instructions.
template <class Visit>
void for_each_address_taken(std::byte* code, std::size_t size, Visit visit) {
  constexpr std::size_t length = 7;
  if (size < length) return;
  const std::byte* const end = code + size - length + 2;
  for (std::byte* next = code + 1;
       (next = static_cast<std::byte*>(std::memchr(next, 0x8D, static_cast<std::size_t>(end - next)))) !=
       nullptr;
       ++next) {
    if ((next[-1] & std::byte{0xFB}) == std::byte{0x48} && (next[1] & std::byte{0xC7}) == std::byte{0x05})
      visit(next + 2);
  }
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
