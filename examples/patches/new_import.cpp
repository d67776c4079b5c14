// zlib never writes to standard error. This does.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>
#include <cstdio>

COMPART_PATCH(inflate, [](auto next, z_streamp stream, int flush) {
  const int result = next(stream, flush);
  if (result == Z_DATA_ERROR) (void)std::fprintf(stderr, "bad data after %lu bytes\n", stream->total_in);
  return result;
});
