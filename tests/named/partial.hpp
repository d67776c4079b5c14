#pragma once

#include <compart/wrap.hpp>

#include "partial.h"

// clang-format off
#ifdef KEEPS_OWN_HEAP
COMPART_LIBRARY(partial, "libpartial.so.1", keeps_own_heap);
#else
COMPART_LIBRARY(partial, "libpartial.so.1");
#endif
COMPART_STRUCT(partial, state, counter, (count, value)(name, opaque));
COMPART_WRAP(partial, counter_open,      (creates(state)),            fails_with(-1));
COMPART_WRAP(partial, counter_add,       (uses(state))(in(fixed(1))), fails_with(-1));
COMPART_WRAP(partial, counter_close,     (destroys(state)),           fails_with(-1));
COMPART_WRAP(partial, counter_versioned, (),                          cannot_fail);
// clang-format on
