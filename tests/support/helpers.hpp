#pragma once

#include <compart/control/status.hpp>

#include "test.hpp"

namespace support {

// Sealed, if that is what the tests run under.
inline const environment in_helper{is_sealed() ? "COMPART_BACKEND=sealed" : "COMPART_BACKEND=process",
                                   "COMPART_ON_VIOLATION=fail"};

inline environment with(environment variables, const std::string& more) {
  variables.push_back(more);
  return variables;
}

// Of all copies of one library, or of all libraries.
inline std::vector<pid_t> helpers_of(const std::string& library = "") {
  std::vector<pid_t> found;
  const nlohmann::json status = compart::detail::process_status();
  for (const nlohmann::json& each : status["libraries"]) {
    for (const nlohmann::json& copy : each["copies"]) {
      if ((library.empty() || each["name"] == library) && !copy["helper"].is_null())
        found.push_back(copy["helper"]);
    }
  }
  return found;
}

// Empty if it is gone, even if it goes while this reads.
inline std::string file_of_process(pid_t process, const std::string& name) {
  std::ostringstream content;
  content << std::ifstream{fmt::format("/proc/{}/{}", process, name)}.rdbuf();
  return content.str();
}

}  // namespace support
