#pragma once

#include <compart/wrap.hpp>

#include "hostile.h"

// clang-format off
COMPART_LIBRARY(hostile, "libhostile.so", allows_system_calls("uname"));

COMPART_CALLBACK(hostile, visitor, hostile_visitor, (user_data), cannot_fail);
COMPART_STRUCT(hostile, stream, hostile_stream, (next_out, out(length_at(room)).advancing()) (room, value));
COMPART_HANDLE(hostile, handle, hostile_handle);

COMPART_WRAP(hostile, hostile_try,                     (value)(value)(value),                 fails_with(-1));
COMPART_WRAP(hostile, hostile_open,                    (path.for_reading())(value),           fails_with(-1));
COMPART_WRAP(hostile, hostile_spin,                    (value),                               fails_with(-1));
COMPART_WRAP(hostile, hostile_hoard,                   (value),                               fails_with(-1));
COMPART_WRAP(hostile, hostile_name_host,               (),                                    fails_with(-1));
COMPART_WRAP(hostile, hostile_constructor_opened_file, (),                                    fails_with(-1));
COMPART_WRAP(hostile, hostile_flicker,                 (inout(stream))(value),                fails_with(-1));
COMPART_WRAP(hostile, hostile_scribble,                (value),                               fails_with(-1));
COMPART_WRAP(hostile, hostile_make,                    (callback(visitor))(user_data.kept()), returns(creates(handle)).fails_with(nullptr));
COMPART_WRAP(hostile, hostile_visit_first,             (uses(handle))(value),                 fails_with(-1));
COMPART_WRAP(hostile, hostile_free,                    (destroys(handle)),                    fails_with(-1));
// clang-format on
