#pragma once

#include <fcntl.h>

#include <compart/shims/library_malloc.hpp>

// What a library in `fail` mode gets for opening and closing files, so that a poisoned handle's can be
// closed.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline void note_file(int descriptor, std::FILE* stream, bool opened) {
  if (descriptor < 0 || !inside_library()) return;
  const library_service service;
  handle_resources* owner = library_service::resources();
  if (owner != nullptr && opened) hold_file(*owner, descriptor, stream);
  if (owner != nullptr && !opened) forget_file(*owner, descriptor);
}

// The mode comes in its register whether or not the caller passed one.
inline int library_openat(int folder, const char* path, int flags, mode_t mode) {
  const int descriptor = openat(folder, path, flags, mode);
  note_file(descriptor, nullptr, true);
  return descriptor;
}

inline int library_open(const char* path, int flags, mode_t mode) {
  return library_openat(AT_FDCWD, path, flags, mode);
}

inline int library_close(int descriptor) {
  note_file(descriptor, nullptr, false);
  return close(descriptor);
}

inline std::FILE* library_fopen(const char* path, const char* mode) {
  std::FILE* stream = std::fopen(path, mode);
  if (stream != nullptr) note_file(fileno(stream), stream, true);
  return stream;
}

inline int library_fclose(std::FILE* stream) {
  {
    const os::errno_keeper keeper;
    note_file(fileno(stream), nullptr, false);
  }
  return std::fclose(stream);
}

[[gnu::cold]] inline void rebind_files(const os::dynamic_symbols& symbols) {
  symbols.rebind({{"open", library_open},
                  {"open64", library_open},
                  {"__open_2", library_open},
                  {"__open64_2", library_open},
                  {"openat", library_openat},
                  {"openat64", library_openat},
                  {"close", library_close},
                  {"fopen", library_fopen},
                  {"fopen64", library_fopen},
                  {"fclose", library_fclose}});
}

}  // namespace compart::detail
#pragma GCC visibility pop
