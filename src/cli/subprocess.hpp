#pragma once

#include <string>
#include <vector>

namespace compart::cli {

struct ending {
  int exit_code = -1;  // -1 if a signal ended it
  int signal = 0;
  std::string output;  // standard output and standard error

  [[nodiscard]] bool says(const std::string& text) const { return output.find(text) != std::string::npos; }
  [[nodiscard]] std::string last_line() const;
};

// Ended by a null pointer.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

std::vector<std::string> own_environment();

// `variables` is the whole environment. Throws std::system_error.
ending run_to_end(const std::vector<std::string>& command, const std::vector<std::string>& variables);

}  // namespace compart::cli
