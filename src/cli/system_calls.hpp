#pragma once

#include <set>
#include <string>

// The system-call policy of compart run. These throw std::runtime_error.

namespace compart::cli {

std::set<int> read_policy(const std::string& path);

// For this process and all that it starts. The next system call must be the execve of the program.
void enforce(const std::set<int>& allowed, bool log_only);

}  // namespace compart::cli
