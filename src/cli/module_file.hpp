#pragma once

#include <sys/stat.h>

#include <compart/live/elf_file.hpp>
#include <memory>

namespace compart::cli {

// A regular file, mapped since most of a large library is never looked at.
class mapped_file {
 public:
  // Throws std::runtime_error with a reason that does not name the file.
  explicit mapped_file(const std::string& path);
  mapped_file(const mapped_file&) = delete;
  mapped_file& operator=(const mapped_file&) = delete;
  ~mapped_file();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] bool is_same_as(const mapped_file& other) const {
    return status_.st_dev == other.status_.st_dev && status_.st_ino == other.status_.st_ino;
  }

 private:
  struct stat status_ {};
  std::string_view bytes_;
};

// A program or a library on disk.
class [[gnu::visibility("hidden")]] module_file {
 public:
  // Throws std::runtime_error with a reason that does not name the file.
  explicit module_file(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string file_name() const { return path_.substr(path_.rfind('/') + 1); }
  // Its file's name if it has none.
  [[nodiscard]] const std::string& soname() const { return soname_; }
  [[nodiscard]] std::string_view bytes() const { return file_.bytes(); }
  [[nodiscard]] const detail::elf_file& elf() const { return elf_; }
  [[nodiscard]] bool is_same_as(const module_file& other) const { return file_.is_same_as(other.file_); }

  // Whether --gate with this soname covers it.
  [[nodiscard]] bool answers_to(std::string_view soname) const;

 private:
  std::string path_;
  mapped_file file_;
  detail::elf_file elf_;
  std::string soname_;
};

using module_pointer = std::shared_ptr<const module_file>;

// Null if it is no sound ELF file for this CPU.
module_pointer module_or_null(const std::string& path);

}  // namespace compart::cli
