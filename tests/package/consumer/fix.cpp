#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(inflateReset, [](auto /*next*/, z_streamp) { return Z_BUF_ERROR; });
