// Has what the library does not: a constructor, state, an import, a function, a call and a string.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>
#include <cstdio>

namespace {

const int announced = std::puts("constructor of additions");

uLong count_call() {
  static uLong calls = 0;
  return ++calls;
}

}  // namespace

COMPART_PATCH(zlibCompileFlags, [](auto) { return count_call() + static_cast<uLong>(getpid()); });
COMPART_PATCH(crc32, [](auto next, uLong crc, const Bytef* data, uInt size) {
  return next(crc, data, size) ^ crc32_z(crc, data, size) ^ 7;
});
COMPART_PATCH(zError, [](auto next, int code) { return code == Z_OK ? "all is well" : next(code); });
