#pragma once

#include <string>

// They throw std::runtime_error.

namespace compart::cli {

// Writes NAME.key and NAME.pub, and never over a file.
void generate_key(const std::string& name);

// Writes FILE.sig. `expires` is empty, a date, or a date and time, in UTC.
void sign(const std::string& key_file, const std::string& file, const std::string& expires);

}  // namespace compart::cli
