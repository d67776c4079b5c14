#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace compart::wrap {

// How a draft includes the library's headers. They are parsed in the same way.
struct inclusion {
  struct header {
    std::string path;
    std::string in_draft;  // with its brackets or quotes
  };

  std::vector<std::string> definitions;    // the lines that stand for -D and -U
  std::vector<std::string> prerequisites;  // standard headers that these need and do not include
  std::vector<header> forced, headers;     // after -include, and named by the user
  std::vector<std::string> flags;          // the rest, which the draft's compiler needs too
  bool lacks_extern_c = false, has_warnings = false;

  // Throws std::runtime_error if a header is not there.
  inclusion(const std::vector<std::string>& names, const std::vector<std::string>& given_flags,
            const std::filesystem::path& draft);

  [[nodiscard]] std::string source_to_parse() const;
  [[nodiscard]] std::string includes_for_draft() const;
  [[nodiscard]] std::string names() const;

 private:
  [[nodiscard]] header find(const std::string& name, const std::filesystem::path& draft) const;
  [[nodiscard]] std::string includes(bool by_path) const;
};

}  // namespace compart::wrap
