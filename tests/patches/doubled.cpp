// For the first version of its library only.

#include <compart/patch.hpp>

#include "../../examples/patches/tally.hpp"

COMPART_PATCH_VERSIONS(tally, "1");
COMPART_PATCH(tally_add, [](auto next, tally* counted, int amount) { return next(counted, 2 * amount); });
