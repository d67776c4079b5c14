// For a function with a handle.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(deflateBound,
              [](auto next, z_streamp stream, uLong size) { return next(stream, size) + 1'000; });
