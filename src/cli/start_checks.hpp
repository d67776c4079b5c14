#pragma once

#include <filesystem>
#include <string>

// What compart run refuses in the files that it is given.

namespace compart::cli {

// As a shell finds it. Throws std::runtime_error if there is none.
std::string path_of_program(const std::string& name);

// Empty if there is none.
std::string obstacle_to_preloading(const std::string& path);

// Returns its absolute path, or throws std::runtime_error.
std::filesystem::path checked_preload(const std::filesystem::path& file, bool has_gates);

}  // namespace compart::cli
