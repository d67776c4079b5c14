#include "scripts.hpp"

#include <sstream>

#include "../preload/obstacles.hpp"
#include "module_file.hpp"

namespace compart::cli {
namespace {

// Empty if it is no script.
std::string interpreter_of(const std::string& path) try {
  constexpr std::size_t read_by_kernel = 256;
  const mapped_file file{path};
  if (!file.bytes().starts_with("#!")) return {};
  const std::string_view start = file.bytes().substr(2, read_by_kernel);
  std::istringstream words{std::string{start.substr(0, start.find('\n'))}};
  std::string interpreter;
  words >> interpreter;
  if (!interpreter.ends_with("/env")) return interpreter;
  for (std::string word; words >> word;) {
    if (word == "-u" || word == "-C") {
      words >> word;
    } else if (!word.starts_with('-') && word.find('=') == std::string::npos) {
      const std::string found = detail::find_program(word.c_str()).c_str();
      return found.empty() ? interpreter : found;
    }
  }
  return interpreter;
} catch (const std::runtime_error&) {
  return {};
}

}  // namespace

std::string file_that_runs(std::string path) {
  constexpr int most_scripts = 4;
  for (int followed = 0; followed < most_scripts; ++followed) {
    std::string next = interpreter_of(path);
    if (next.empty()) break;
    path = std::move(next);
  }
  return path;
}

}  // namespace compart::cli
