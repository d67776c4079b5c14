#pragma once

#include <compart/os/dynamic_symbols.hpp>
#include <compart/os/sanitizers.hpp>

// A C program may have a `sysinfo` or a `listen` of its own, and the loader prefers that to the C library's.

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// Blocks pass between compart and the program, so both have to use the same one.
inline bool is_of_allocator(std::string_view name) {
  return name.find("alloc") != std::string_view::npos || name.ends_with("memalign") || name == "free" ||
         name == "strdup";
}

// Sends the calls of one of our shared objects to the C library. What a sanitizer or compart itself has put
// in the program stands in for that on purpose.
[[gnu::cold]] inline void avoid_namesakes_in_program(const elf_module& ours) {
  if (ours.is_executable() || has_address_sanitizer() || has_thread_sanitizer()) return;
  for_each_module([&](const elf_module& program) {
    if (!program.is_executable() || !program.find_note("compart").content.empty()) return;
    const dynamic_symbols symbols{ours}, theirs{program};
    const dynamic_symbols libc{module_containing(reinterpret_cast<void*>(&__errno_location))};
    symbols.for_each_import([&](const dynamic_symbols::import& imported) {
      if (imported.is_own || !program.extent().contains(imported.target()) || is_of_allocator(imported.name))
        return;
      const Elf64_Sym* real = libc.exported_function(imported.name);
      // Otherwise the address is that of the program's PLT entry.
      if (real != nullptr && (theirs.exported_function(imported.name) != nullptr ||
                              theirs.exported_function(imported.name, STT_OBJECT) != nullptr))
        symbols.rebind(imported, libc.address_for(*real));
    });
  });
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
