#pragma once

#include <filesystem>

#include <compart/os/file_identity.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A path that was given at the start. A daemon changes its folder, and perhaps its root, in which others may
// be able to make a file of that name.
class anchored_path {
 public:
  anchored_path(const std::string& given = "")  // NOLINT(google-explicit-constructor)
      : path_{given.empty() ? "" : std::filesystem::absolute(given)}, first_folder_{folder()} {}

  [[nodiscard]] bool empty() const { return path_.empty(); }
  [[nodiscard]] const std::filesystem::path& get() const { return path_; }

  // In a new root, only if the same folder is mounted there.
  [[nodiscard]] bool is_as_meant() const {
    return os::identity_of("/") == first_root_ || folder() == first_folder_;
  }

 private:
  [[nodiscard]] os::file_identity folder() const {
    std::error_code error;
    return os::identity_of(
        (std::filesystem::is_directory(path_, error) ? path_ : path_.parent_path()).c_str());
  }

  std::filesystem::path path_;
  os::file_identity first_root_ = os::identity_of("/"), first_folder_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
