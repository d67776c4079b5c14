// Stops a decompression bomb.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

namespace {
bool is_bomb(const z_stream& stream) {
  return stream.total_out > 10'000 && stream.total_out / 100 > stream.total_in;
}
}  // namespace

COMPART_PATCH(inflate, [](auto next, z_streamp stream, int flush) {
  const int result = next(stream, flush);
  return stream != nullptr && is_bomb(*stream) ? Z_DATA_ERROR : result;
});
