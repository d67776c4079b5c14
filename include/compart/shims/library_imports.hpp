#pragma once

#include <compart/shims/interpose.hpp>
#include <compart/shims/library_files.hpp>
#include <compart/shims/library_malloc.hpp>
#include <compart/shims/library_threads.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A library's calls to its own exports would otherwise arrive at our gates.
[[gnu::cold]] inline void bind_to_itself(const os::dynamic_symbols& symbols) {
  os::module_writer writer{symbols.module()};
  symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
    if (imported.is_own) writer.store(imported.slot, symbols.address_for(*imported.symbol));
  });
}

[[gnu::cold]] inline void rebind_imports(const compartment& compartment, const os::dynamic_symbols& symbols) {
  bind_to_itself(symbols);
  symbols.rebind({{"pthread_create", create_thread}});
  // AddressSanitizer's longjmp warns of a stack that it does not know.
  if (os::has_address_sanitizer()) {
    void* jump = function_in_libc("siglongjmp");
    for (const char* name : {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"}) {
      if (jump != nullptr) symbols.rebind({{name, jump}});
    }
  }
  if (isolates(compartment.kind)) return;
  if (compartment.is_protected() && !compartment.shares_malloc) rebind_malloc(symbols);
  if (compartment.fails_calls()) rebind_files(symbols);
}

}  // namespace compart::detail
#pragma GCC visibility pop
