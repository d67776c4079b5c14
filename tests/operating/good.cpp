// Mends CVE-2022-37434 and CVE-2018-25032, and says when it is loaded.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

namespace {
[[gnu::constructor]] void say_loaded() { (void)std::fputs("the good patch is loaded\n", stderr); }
}  // namespace

COMPART_PATCH(inflateGetHeader, [](auto next, z_streamp stream, gz_headerp header) {
  if (header != nullptr) header->extra = nullptr;
  return next(stream, header);
});
COMPART_PATCH(deflateInit2_, [](auto next, z_streamp stream, int level, int method, int window, int memory,
                                int strategy, const char* version, int size) {
  return next(stream, level, method, window, memory, strategy != Z_FIXED ? strategy : Z_DEFAULT_STRATEGY,
              version, size);
});
COMPART_PATCH(compress, [](auto next, auto... arguments) { return next(arguments...); });
