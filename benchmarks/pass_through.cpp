#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(adler32,
              [](auto next, uLong sum, const Bytef* data, uInt size) { return next(sum, data, size); });
