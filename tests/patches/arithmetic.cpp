// Changes two functions in the same way, so that a call to each shows whether both have the patch.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH_VERSIONS(zlib, "0.1", ZLIB_VERSION);
COMPART_PATCH(compressBound, [](auto next, uLong size) { return next(size) CHANGE; });
COMPART_PATCH(adler32, [](auto next, uLong sum, const Bytef* data, uInt size) {
  return next(sum, data, size) CHANGE;
});
