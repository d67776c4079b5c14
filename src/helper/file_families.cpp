#include "file_families.hpp"

#include <compart/runtime/options.hpp>

namespace compart::detail::remote {
namespace {

namespace fs = std::filesystem;

fs::path absolute_path(const fs::path& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored);
}

// Links in its folders are followed, and one in its last part is not.
fs::path place_of(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(absolute_path(path).parent_path(), error);
  return error ? fs::path{} : folder / path.filename();
}

bool starts_with(const fs::path& whole, const fs::path& start) {
  return std::mismatch(start.begin(), start.end(), whole.begin(), whole.end()).first == start.end();
}

}  // namespace

file_family::file_family(const char* path, const shape& means)
    : is_read_only{means.only_reads_file},
      first_{place_of(path)},
      as_given_{absolute_path(path)},
      suffixes_{means.suffixes} {}

fs::path file_family::member_at(const fs::path& asked) const {
  const std::string place = place_of(asked), &first = first_.native();
  if (!first_.has_filename() || !place.starts_with(first)) return {};
  return place == first || list_contains(suffixes_, place.substr(first.size())) ? fs::path{place}
                                                                                : fs::path{};
}

bool file_family::is_in(const fs::path& folder) const {
  return first_.has_filename() && place_of(folder / "file").parent_path() == first_.parent_path();
}

bool file_family::lies_under(const fs::path& folder) const {
  const fs::path asked = absolute_path(folder);
  for (fs::path each = as_given_.parent_path(); each.has_relative_path(); each = each.parent_path()) {
    if (each.lexically_normal() == asked.lexically_normal()) return true;
  }
  return starts_with(first_.parent_path(), asked);
}

}  // namespace compart::detail::remote
