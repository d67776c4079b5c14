#pragma once

#include <filesystem>
#include <string>

// What compart run refuses in the files that it is given. Each function throws std::runtime_error.

namespace compart::cli {

// As a shell finds it.
std::string path_of_program(const std::string& name);

void check_program(const std::string& path);

// Returns its absolute path.
std::filesystem::path checked_preload(const std::filesystem::path& file, bool has_gates);

}  // namespace compart::cli
