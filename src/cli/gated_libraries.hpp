#pragma once

#include "findings.hpp"
#include "planned_process.hpp"

namespace compart::cli {

// Adds the libraries that would be gated, and what their back ends would refuse.
void find_gated_libraries(const planned_process& process, findings& found);

}  // namespace compart::cli
