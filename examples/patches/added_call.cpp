// Flushes each string, so that a crash loses none of a log.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(gzputs, [](auto next, gzFile file, const char* text) {
  const int written = next(file, text);
  return written >= 0 && gzflush(file, Z_SYNC_FLUSH) == Z_OK ? written : -1;
});
