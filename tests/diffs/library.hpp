#pragma once

#include <compart/wrap.hpp>

#include "library.h"

// clang-format off
COMPART_LIBRARY(meter, "libfixed.so");
COMPART_HANDLE(meter, gauge, meter);

COMPART_WRAP(meter, meter_open,      (),                   returns(creates(gauge)).fails_with(nullptr));
COMPART_WRAP(meter, meter_add,       (uses(gauge))(value), fails_with(-1));
COMPART_WRAP(meter, meter_close,     (destroys(gauge)),    fails_quietly);
COMPART_WRAP(meter, meter_opened,    (),                   fails_with(-1));
COMPART_WRAP(meter, meter_in_thread, (),                   fails_with(-1));
COMPART_WRAP(meter, meter_peek,      (value),              fails_with(-1));
COMPART_WRAP(meter, meter_crash,     (),                   fails_with(-1));
// clang-format on
