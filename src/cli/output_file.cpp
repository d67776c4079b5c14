#include "output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace compart::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_to_write(const std::string& path, std::string_view reason) {
  throw std::runtime_error{fmt::format("cannot write {:?}: {}.", path, reason)};
}

// Returns errno, or 0. It leaves no file behind that is not whole.
int write_new_file(const std::string& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "wxe");
  if (file == nullptr) return errno;
  const bool is_written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (std::fclose(file) == 0 && is_written) return 0;
  const int error = errno;
  unlink(path.c_str());
  return error;
}

}  // namespace

void check_output(const std::string& path, bool may_overwrite) {
  if (path.empty()) refuse_to_write(path, "give a file's name after -o");
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status)) refuse_to_write(path, "it is there already, and is not a regular file");
  if (!may_overwrite)
    refuse_to_write(path, "it is there already. Choose another name, or add --force to overwrite it");
}

void write_output(const std::string& path, const std::string& text, bool may_overwrite) {
  const std::string first = may_overwrite ? fmt::format("{}.{}.new", path, getpid()) : path;
  int error = write_new_file(first, text);
  if (error == 0 && may_overwrite && std::rename(first.c_str(), path.c_str()) != 0) {
    error = errno;
    unlink(first.c_str());
  }
  if (error != 0) refuse_to_write(path, std::strerror(error));
}

}  // namespace compart::cli
