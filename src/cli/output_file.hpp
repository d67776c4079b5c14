#pragma once

#include <string>

// Each throws std::runtime_error.

namespace compart::cli {

// So that a refusal comes before the work.
void check_output(const std::string& path, bool may_overwrite);

// The file is whole or as it was, whatever fails.
void write_output(const std::string& path, const std::string& text, bool may_overwrite);

}  // namespace compart::cli
