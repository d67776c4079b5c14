#include "clang_unit.hpp"

#include <fmt/ranges.h>

#include <stdexcept>

namespace compart::wrap {
namespace {

constexpr const char* source_name = "compart-draft";

void add_global_declarations(CXCursor scope, std::vector<CXCursor>& found) {
  for (const CXCursor& each : children_of(scope)) {
    // libclang 16 does not expose extern "C".
    if (each.kind == CXCursor_LinkageSpec || each.kind == CXCursor_UnexposedDecl) {
      add_global_declarations(each, found);
    } else if (each.kind != CXCursor_MacroExpansion) {
      found.push_back(each);
    }
  }
}

}  // namespace

std::string text_of(CXString string) {
  const char* characters = clang_getCString(string);
  std::string text = characters != nullptr ? characters : "";
  clang_disposeString(string);
  return text;
}

std::string name_of(CXCursor cursor) { return text_of(clang_getCursorSpelling(cursor)); }

std::string file_of(CXCursor cursor) {
  CXFile file = nullptr;
  clang_getExpansionLocation(clang_getCursorLocation(cursor), &file, nullptr, nullptr, nullptr);
  return text_of(clang_getFileName(file));
}

std::vector<CXCursor> children_of(CXCursor cursor) {
  std::vector<CXCursor> children;
  const auto add = [](CXCursor child, CXCursor, CXClientData list) {
    static_cast<std::vector<CXCursor>*>(list)->push_back(child);
    return CXChildVisit_Continue;
  };
  clang_visitChildren(cursor, add, &children);
  return children;
}

clang_unit::clang_unit(const std::string& source, const std::vector<std::string>& flags) {
  std::vector<const char*> words;
  for (const std::string& each : flags) words.push_back(each.c_str());
  CXUnsavedFile file{source_name, source.c_str(), source.size()};
  CXTranslationUnit unit = nullptr;
  if (clang_parseTranslationUnit2(index_.get(), source_name, words.data(), static_cast<int>(words.size()),
                                  &file, 1, CXTranslationUnit_DetailedPreprocessingRecord,
                                  &unit) != CXError_Success) {
    throw std::runtime_error{fmt::format(
        "clang does not start with these flags: {}. After --, give only flags such as -I, -D and -include.",
        fmt::join(flags, " "))};
  }
  unit_.reset(unit, clang_disposeTranslationUnit);
  for (unsigned index = 0; index < clang_getNumDiagnostics(unit); ++index) {
    const std::unique_ptr<void, decltype(&clang_disposeDiagnostic)> each{clang_getDiagnostic(unit, index),
                                                                         clang_disposeDiagnostic};
    const CXDiagnosticSeverity severity = clang_getDiagnosticSeverity(each.get());
    has_warnings_ |= severity == CXDiagnostic_Warning;
    if (severity < CXDiagnostic_Error) continue;
    const bool is_in_source = clang_Location_isFromMainFile(clang_getDiagnosticLocation(each.get())) != 0;
    const unsigned place = is_in_source ? 0 : CXDiagnostic_DisplaySourceLocation | CXDiagnostic_DisplayColumn;
    errors_.push_back({text_of(clang_getDiagnosticSpelling(each.get())),
                       text_of(clang_formatDiagnostic(each.get(), place))});
  }
}

std::vector<CXCursor> clang_unit::declarations() const {
  std::vector<CXCursor> found;
  add_global_declarations(clang_getTranslationUnitCursor(unit_.get()), found);
  return found;
}

std::vector<std::string> clang_unit::included_files() const {
  std::vector<std::string> files;
  for (const CXCursor& each : declarations()) {
    if (each.kind == CXCursor_InclusionDirective && file_of(each) == source_name)
      files.push_back(text_of(clang_getFileName(clang_getIncludedFile(each))));
  }
  return files;
}

}  // namespace compart::wrap
