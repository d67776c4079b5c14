// Built with hidden visibility and 64-bit offsets, and loaded with RTLD_LOCAL.

#include <compart/zlib.hpp>

#pragma GCC visibility push(default)
extern "C" {

uLong plugin_checksum() { return crc32(0, nullptr, 0); }

void* plugin_allocate() { return compart::safe_alloc(16); }

int* plugin_count_deflates() {
  static int calls = 0;
  static const auto counting = compart::replace<deflate>([](auto next, z_streamp stream, int flush) {
    ++calls;
    return next(stream, flush);
  });
  return &calls;
}
}
#pragma GCC visibility pop
