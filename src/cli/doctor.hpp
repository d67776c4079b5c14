#pragma once

namespace compart::cli {

// False if a program with this environment's settings would not start, or would not be protected.
bool doctor();

}  // namespace compart::cli
