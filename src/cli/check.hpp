#pragma once

#include "run.hpp"

namespace compart::cli {

// Runs the command with every description held strictly, reports, and returns the exit status.
int check(const run_options& options);

}  // namespace compart::cli
