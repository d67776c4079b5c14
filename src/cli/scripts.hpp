#pragma once

#include <string>

namespace compart::cli {

// The path itself, or a script's interpreter. For "#!/usr/bin/env NAME" that is NAME, from the PATH.
std::string file_that_runs(std::string path);

}  // namespace compart::cli
