#pragma once

#include <filesystem>

#include "conversation.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// A file that a call has named, and those beside it whose names add a suffix, such as a database's journal.
// The library may use them for as long as the handle lives.
class file_family {
 public:
  file_family(const char* path, const shape& means);

  // Empty unless the path leads to one of the files. The result is where the application expects that.
  [[nodiscard]] std::filesystem::path member_at(const std::filesystem::path& asked) const;
  [[nodiscard]] bool is_in(const std::filesystem::path& folder) const;
  // Whether it is a folder on the way to them.
  [[nodiscard]] bool lies_under(const std::filesystem::path& folder) const;

  const bool is_read_only;

 private:
  std::filesystem::path first_, as_given_;
  const char* suffixes_;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
