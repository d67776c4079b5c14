#include "header_reader.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "comments.hpp"
#include "type_reader.hpp"

namespace compart::wrap {
namespace {

bool is_cpp_function(CXCursor cursor) {
  return cursor.kind == CXCursor_FunctionDecl && text_of(clang_Cursor_getMangling(cursor)).starts_with("_Z");
}

// The text of a cursor's file, up to that place.
std::string_view text_before(CXCursor cursor, CXSourceLocation place) {
  CXFile file = nullptr;
  unsigned offset = 0;
  clang_getFileLocation(place, &file, nullptr, nullptr, &offset);
  if (file == nullptr) return {};
  return {clang_getFileContents(clang_Cursor_getTranslationUnit(cursor), file, nullptr), offset};
}

std::string comment_on(CXCursor function) {
  std::string raw = text_of(clang_Cursor_getRawCommentText(function));
  // Some headers put each comment below its function, and clang gives it to the next.
  const bool is_documentation = raw.starts_with("/**") || raw.starts_with("/*!") || raw.starts_with("///");
  const std::string_view before =
      text_before(function, clang_getRangeStart(clang_Cursor_getCommentRange(function)));
  if (!is_documentation && before.substr(0, before.find_last_not_of(" \t") + 1).ends_with(";\n")) return "";
  return raw;
}

std::string declaration_of(const c_variable& parameter) {
  std::string text = parameter.type.spelling;
  if (const std::size_t star = text.find("(*)"); star != std::string::npos)
    return text.insert(star + 2, parameter.name);
  const std::size_t end = std::min(text.find('['), text.size());
  return text.insert(end, (parameter.name.empty() || text[end - 1] == '*' ? "" : " ") + parameter.name);
}

std::string declaration_of(const c_function& function) {
  std::vector<std::string> parameters;
  for (const c_variable& each : function.parameters) parameters.push_back(declaration_of(each));
  if (function.is_variadic) parameters.emplace_back("...");
  const std::string& result = function.result.spelling;
  return fmt::format("{}{}{}({})", result, result.ends_with('*') ? "" : " ", function.name,
                     fmt::join(parameters, ", "));
}

std::string obstacle_in(CXCursor declaration) {
  const std::string symbol = text_of(clang_Cursor_getMangling(declaration));

  if (symbol != name_of(declaration)) return fmt::format("The header sends its calls to {}.", symbol);
  if (clang_Cursor_isNull(clang_getCursorDefinition(declaration)) == 0)
    return "The header defines it too, so a gate would be a second definition.";
  if (clang_getCursorAvailability(declaration) == CXAvailability_NotAvailable)
    return "The header says that it is unavailable.";
  return "";
}

void add_function(c_header& header, type_reader& types, CXCursor declaration) {
  c_function function = types.read_signature(clang_getCursorType(declaration), declaration);
  function.name = name_of(declaration);
  function.declaration = declaration_of(function);
  add_comments(function, comment_on(declaration));
  if (function.obstacle.empty()) function.obstacle = obstacle_in(declaration);
  const auto earlier = std::ranges::find(header.functions, function.name, &c_function::name);
  if (earlier == header.functions.end()) {
    header.functions.push_back(std::move(function));
  } else if (earlier->obstacle.empty()) {
    earlier->obstacle = function.obstacle;
  }
}

void note_overloads(c_header& header, CXCursor declaration) {
  const auto function = std::ranges::find(header.functions, name_of(declaration), &c_function::name);
  if (function != header.functions.end())
    function->obstacle = "C++ sees an overload of it, so its name has no one type.";
}

// For `#define NAME (-3)`.
void add_if_number(c_header& header, CXCursor macro) {
  const CXSourceRange extent = clang_getCursorExtent(macro);
  const std::string name = name_of(macro);
  std::string body{text_before(macro, clang_getRangeEnd(extent))
                       .substr(text_before(macro, clang_getRangeStart(extent)).size())};
  body.erase(0, name.size());
  std::erase_if(body, [](char each) { return each == '(' || each == ')' || each == ' ' || each == '\t'; });
  char* end = nullptr;
  const long long value = std::strtoll(body.c_str(), &end, 0);
  if (value < 0 && *end == '\0') header.negative_constants.push_back({name, value});
  if (value > 0 && std::strspn(end, "uUlL") == std::strlen(end)) header.positive_constants[name] = value;
}

}  // namespace

c_header read_header(const clang_unit& unit, const std::set<std::string>& exports) {
  const std::vector<CXCursor> declarations = unit.declarations();
  c_header header;
  type_reader types{declarations, header.records};
  std::set<std::string> own_files;
  const auto is_exported = [&](CXCursor each) {
    return clang_getCursorLinkage(each) == CXLinkage_External && exports.contains(name_of(each));
  };
  for (const CXCursor& each : declarations) {
    if (each.kind != CXCursor_FunctionDecl || !is_exported(each) || is_cpp_function(each)) continue;
    add_function(header, types, each);
    own_files.insert(file_of(each));
  }
  for (const CXCursor& each : declarations) {
    if (each.kind == CXCursor_MacroDefinition) header.macros.insert(name_of(each));
    if (each.kind == CXCursor_UsingDeclaration || each.kind == CXCursor_FunctionTemplate ||
        is_cpp_function(each))
      note_overloads(header, each);
    if (!own_files.contains(file_of(each))) continue;
    if (each.kind == CXCursor_MacroDefinition) add_if_number(header, each);
    if (each.kind == CXCursor_FunctionDecl && !is_exported(each) &&
        std::ranges::count(header.not_exported, name_of(each)) == 0)
      header.not_exported.push_back(name_of(each));
  }
  return header;
}

}  // namespace compart::wrap
