#pragma once

#include <compart/wrap.hpp>

#include "heartbeat.h"

// clang-format off
COMPART_LIBRARY(heartbeat, "libheartbeat.so");
COMPART_WRAP(heartbeat, heartbeat_length, (in(length_at(1)))(value),                                        fails_with(-1));
COMPART_WRAP(heartbeat, heartbeat_reply,  (in(length_at(1)))(value)(out(length_at(3)).used(result))(value), fails_with(-1));
// clang-format on
