// Under load, nobody gets the slowest levels.

#include <compart/patch.hpp>
#include <compart/zlib.hpp>

COMPART_PATCH(compress2,
              [](auto next, Bytef* packed, uLongf* room, const Bytef* data, uLong size, int level) {
                return next(packed, room, data, size, std::min(level, Z_BEST_SPEED));
              });
