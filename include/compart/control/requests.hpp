#pragma once

#include <compart/control/protocol.hpp>
#include <compart/control/signature.hpp>
#include <compart/live/variant_folder.hpp>

// From a file or a folder to the request that carries it. These throw std::runtime_error.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A shell completes a folder's name with a slash, and "." has none.
inline std::string named_path(const std::string& path) {
  const std::filesystem::path last = std::filesystem::path{path}.filename();
  if (path.empty() || (!last.empty() && last != "." && last != "..")) return path;
  const std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

// What a request carries and a signature covers.
inline std::string content_of(const std::string& path, bool is_folder_of_variants) {
  return is_folder_of_variants ? pack_variants(path, largest_patch) : read_file(path, largest_patch);
}

inline control_request with_file(control_request asked, const std::string& given) {
  const std::string path = named_path(given);
  asked.file = content_of(path, asked.command == "harden");
  asked.name = patch_name_of(path);
  check_patch_name(asked.name);
  asked.path = std::filesystem::absolute(path).lexically_normal().string().substr(0, 1'000);
  if (access((path + ".sig").c_str(), F_OK) == 0)
    asked.signature = read_file(path + ".sig", largest_signature);
  return asked;
}

}  // namespace compart::detail
#pragma GCC visibility pop
