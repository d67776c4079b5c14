#pragma once

#include <string>
#include <system_error>

namespace compart::detail {

// For what would change the program's results, and so cannot be left out in silence.
[[noreturn]] inline void refuse_in_pass_through(const std::string& function) {
  throw std::system_error{std::make_error_code(std::errc::not_supported),
                          "compart::" + function + " needs a build without COMPART_PASS_THROUGH"};
}

}  // namespace compart::detail
