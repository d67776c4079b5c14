#pragma once

#include "findings.hpp"
#include "planned_process.hpp"

namespace compart::cli {

// Adds the copies of libraries that no gate would stand before, and the starts that they would stop.
void find_copies(const planned_process& process, findings& found);

}  // namespace compart::cli
