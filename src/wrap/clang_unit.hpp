#pragma once

#include <clang-c/Index.h>

#include <memory>
#include <string>
#include <vector>

namespace compart::wrap {

// Also frees the string.
std::string text_of(CXString string);

std::string name_of(CXCursor cursor);
std::string file_of(CXCursor cursor);
std::vector<CXCursor> children_of(CXCursor cursor);

struct clang_error {
  std::string message, with_place;
};

// Source text that libclang has parsed, perhaps with errors.
class clang_unit {
 public:
  // Throws std::runtime_error if clang does not get as far as the text.
  clang_unit(const std::string& source, const std::vector<std::string>& flags);

  [[nodiscard]] const std::vector<clang_error>& errors() const { return errors_; }
  [[nodiscard]] bool has_warnings() const { return has_warnings_; }
  // Those at global scope, in extern "C" or not, and the macros.
  [[nodiscard]] std::vector<CXCursor> declarations() const;
  // The files that the source text itself includes.
  [[nodiscard]] std::vector<std::string> included_files() const;

 private:
  std::unique_ptr<void, decltype(&clang_disposeIndex)> index_{clang_createIndex(0, 0), clang_disposeIndex};
  std::shared_ptr<CXTranslationUnitImpl> unit_;
  std::vector<clang_error> errors_;
  bool has_warnings_ = false;
};

}  // namespace compart::wrap
