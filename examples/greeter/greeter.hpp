#pragma once

#include <compart/wrap.hpp>

#include "greeter.h"

// clang-format off
COMPART_LIBRARY(greeter, "libgreeter.so");
COMPART_WRAP(greeter, greeter_reply,         (value)(out(length_at(2)).used(result))(value), fails_with(-1));
COMPART_WRAP(greeter, greeter_table_address, (),                                             cannot_fail);
// clang-format on
