// The names are of one length, so that a test can put another in the place of one.

#include <compart/patch.hpp>

#define ADD_100(name)       \
  extern "C" int name(int); \
  COMPART_PATCH_SYMBOL(name, [](auto next, int value) { return next(value) + 100; })

COMPART_PATCH_BUILD_ID("0123456789abcdef");
ADD_100(plain_a);
ADD_100(marked_);
ADD_100(reads_a);
ADD_100(branchy);
ADD_100(calling);
