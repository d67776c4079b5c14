#pragma once

#include <elf.h>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

inline constexpr Elf64_Half elf_machine = EM_X86_64;

inline constexpr char loader_name[] = "ld-linux-x86-64.so.2";

constexpr bool may_be_lazy(const Elf64_Rela& relocation) {
  return ELF64_R_TYPE(relocation.r_info) == R_X86_64_JUMP_SLOT;
}

// Whether a relocation stores nothing but its symbol's address.
constexpr bool stores_symbol_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
         (type == R_X86_64_64 && relocation.r_addend == 0);
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
