#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(zError, [](auto next, int code) {
  return code == Z_DATA_ERROR ? "the upload is damaged" : next(code);
});
