// What a library that is isolated gets in place of some of the C library's functions.

#include <compart/os/dynamic_symbols.hpp>
#include <cstdarg>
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

// The application may read on from its stream.
int unread_there(int byte, std::FILE* stream) {
  const int number = fileno(stream);
  if (number < wire::descriptors::first_relayed || byte == EOF) return std::ungetc(byte, stream);
  stream->_flags &= ~_IO_EOF_SEEN;
  return syscall(wire::unread_stream, number, 0L, long{static_cast<unsigned char>(byte)}) >= 0
             ? static_cast<unsigned char>(byte)
             : EOF;
}

// Each standard has its own, and each looks one byte too far.
constexpr const char* scanners[] = {"vfscanf", "__isoc99_vfscanf", "__isoc23_vfscanf"};

template <std::size_t Standard>
int scan_with_list(std::FILE* stream, const char* format, std::va_list places) {
  using scanner = int (*)(std::FILE*, const char*, std::va_list);
  const int result =
      reinterpret_cast<scanner>(dlsym(RTLD_DEFAULT, scanners[Standard]))(stream, format, places);
  if (fileno(stream) >= wire::descriptors::first_relayed && stream->_IO_read_ptr < stream->_IO_read_end)
    unread_there(std::getc(stream), stream);
  return result;
}

template <std::size_t Standard>
int scan(std::FILE* stream, const char* format, ...) {
  std::va_list places;
  va_start(places, format);
  const int result = scan_with_list<Standard>(stream, format, places);
  va_end(places);
  return result;
}

}  // namespace

// Not by dynamic_symbols::rebind, whose message on failure would bring the C++ library into every helper.
void rebind_imports(const link_map& library) {
  const os::dynamic_symbols symbols{os::module_containing(library.l_ld)};
  const os::dynamic_symbols::substitute all[] = {{"free", free_unless_lent},
                                                 {"fflush", flush_both},
                                                 {"ferror", test_both},
                                                 {"ungetc", unread_there},
                                                 {"fscanf", scan<0>},
                                                 {"__isoc99_fscanf", scan<1>},
                                                 {"__isoc23_fscanf", scan<2>},
                                                 {scanners[0], scan_with_list<0>},
                                                 {scanners[1], scan_with_list<1>},
                                                 {scanners[2], scan_with_list<2>}};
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
