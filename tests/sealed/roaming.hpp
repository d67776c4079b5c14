#pragma once

#include <compart/wrap.hpp>

#include "roaming.h"
#include "support/helpers.hpp"

// clang-format off
COMPART_LIBRARY(roaming, "libroaming.so");
COMPART_HANDLE(roaming, box, roaming_box);

COMPART_WRAP(roaming, roaming_try,                              (value)(value),         fails_with(-1));
COMPART_WRAP(roaming, roaming_finds_in_registers,               (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_keeps_registers_over_system_call, (),                     fails_with(-1));
COMPART_WRAP(roaming, roaming_seconds,                          (),                     fails_with(-1));
COMPART_WRAP(roaming, roaming_count,                            (),                     fails_with(-1));
COMPART_WRAP(roaming, roaming_work,                             (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_sleep,                            (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_count_frames,                     (),                     fails_with(-1));
COMPART_WRAP(roaming, roaming_hold_mutex,                       (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_count_together,                   (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_read_at_exit,                     (value),                fails_with(-1));
COMPART_WRAP(roaming, roaming_forks_seen,                       (),                     fails_with(-1));
COMPART_WRAP(roaming, roaming_start_log,                        (path),                 fails_with(-1));
COMPART_WRAP(roaming, roaming_open,                             (),                     returns(creates(box)).fails_with(nullptr));
COMPART_WRAP(roaming, roaming_use,                              (uses(box))(value),     fails_with(-1));
COMPART_WRAP(roaming, roaming_use_locked,                       (uses(box))(value),     fails_with(-1));
COMPART_WRAP(roaming, roaming_compare,                          (uses(box))(uses(box)), fails_with(-1));
COMPART_WRAP(roaming, roaming_close,                            (destroys(box)),        fails_with(-1));
// clang-format on

namespace support {

inline const environment with_key{"COMPART_BACKEND=pkey"};

// The second call takes the short cut.
inline bool counts_from_one() {
  const int first = roaming_count();
  return first == 1 && roaming_count() == 2;
}

// The sealed copies of a library that go on for their handles.
inline std::size_t retired_copies_of(const std::string& library) {
  std::size_t count = 0;
  const nlohmann::json status = compart::detail::process_status();
  for (const nlohmann::json& each : status["libraries"]) {
    for (const nlohmann::json& copy : each["copies"])
      count += each["name"] == library ? copy["retired"].get<std::size_t>() : 0;
  }
  return count;
}

}  // namespace support
