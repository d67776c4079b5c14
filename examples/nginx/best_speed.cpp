// Has a program that cannot be rebuilt compress at level 1, whatever it asks for.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(deflateInit2_, [](auto next, z_streamp stream, int /*level*/, auto... rest) {
  return next(stream, Z_BEST_SPEED, rest...);
});
