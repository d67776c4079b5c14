#pragma once

#include <string>
#include <vector>

namespace compart::cli {

// Becomes compart-wrap, with all the words after `compart wrap`. Throws std::runtime_error if it cannot.
[[noreturn]] void become_drafter(std::vector<std::string> words);

}  // namespace compart::cli
