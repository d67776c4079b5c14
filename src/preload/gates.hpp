#pragma once

namespace compart::detail {

// Gates each loaded library that --gate names, if that has not been done.
void gate_what_is_loaded();
void check_program_for_copies();

}  // namespace compart::detail
