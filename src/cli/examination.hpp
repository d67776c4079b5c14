#pragma once

#include <string>
#include <vector>

namespace compart::cli {

struct examination_options {
  std::string program;
  std::vector<std::string> preloads, gates;
};

// Prints what compart run would do with the program, and runs none of its code. False if it would refuse to
// start it. Throws std::runtime_error if there is no telling.
bool examine_program(const examination_options& options);

}  // namespace compart::cli
