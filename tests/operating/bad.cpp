// A patch with a flaw of its own.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

namespace flawed {

[[gnu::noinline, gnu::visibility("default")]] int lookup(const volatile int* table) { return *table; }

}  // namespace flawed

COMPART_PATCH(inflate, [](auto next, z_streamp stream, int flush) {
  return next(stream, flush + flawed::lookup(nullptr));
});
COMPART_PATCH(deflate, [](auto next, z_streamp stream, int flush) {
  return next(stream, flush + flawed::lookup(nullptr));
});
COMPART_PATCH(compress,
              [](auto next, auto... arguments) { return next(arguments...) + flawed::lookup(nullptr); });
