#pragma once

#include <compart/wrap.hpp>

#include "tally.h"

// clang-format off
COMPART_LIBRARY(tally, "libtally.so", version_from("tally_version"));
COMPART_HANDLE(tally, counter, tally);

COMPART_WRAP(tally, tally_version, (),                    returns(constant(c_string)));
COMPART_WRAP(tally, tally_open,    (),                    returns(creates(counter)).fails_with(nullptr));
COMPART_WRAP(tally, tally_add,     (uses(counter))(value), fails_with(-1));
COMPART_WRAP(tally, tally_close,   (destroys(counter)),    fails_quietly);
// clang-format on
