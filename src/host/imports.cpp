// What a library that is isolated gets in place of some of the C library's functions.

#include <compart/os/dynamic_symbols.hpp>
#include <cstdio>

#include "library_side.hpp"

namespace compart::detail::host {
namespace {

// A library may have been told that it owns a buffer of which it has only a copy.
void free_unless_lent(void* block) {
  if (!is_lent(block)) std::free(block);
}

// Zero unless the stream stands for a FILE of the application's.
long ask_application(word question, std::FILE* stream) {
  const int number = stream != nullptr ? fileno(stream) : -1;
  return number >= wire::descriptors::first_relayed ? syscall(static_cast<long>(question), number) : 0;
}

int flush_both(std::FILE* stream) {
  return std::fflush(stream) == 0 && ask_application(wire::flush_stream, stream) == 0 ? 0 : EOF;
}

int test_both(std::FILE* stream) {
  return std::ferror(stream) != 0 || ask_application(wire::test_stream, stream) != 0 ? 1 : 0;
}

}  // namespace

// Not by dynamic_symbols::rebind, whose message on failure would bring the C++ library into every helper.
void rebind_imports(const link_map& library) {
  const os::dynamic_symbols symbols{os::module_containing(library.l_ld)};
  const os::dynamic_symbols::substitute all[] = {
      {"free", free_unless_lent}, {"fflush", flush_both}, {"ferror", test_both}};
  symbols.for_each_import([&](const os::dynamic_symbols::import& imported) {
    const address_range page{round_down(address_of(imported.slot), arch::page_size), arch::page_size};
    for (const os::dynamic_symbols::substitute& each : all) {
      if (std::strcmp(imported.name, each.name) != 0 || !os::protect(page, os::read_write)) continue;
      *imported.slot = each.function;
      if (symbols.is_read_only(imported)) os::protect(page, PROT_READ);
    }
  });
}

}  // namespace compart::detail::host
