#include "attributes.hpp"

#include <sstream>

#include "clang_unit.hpp"

namespace compart::wrap {
namespace {

// clang drops `access`, and most headers show it only to gcc. This disguise breaks some other declarations,
// which is why attributes have a parse of their own, whose errors count for nothing.
constexpr const char* disguise = R"(
#include <features.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#undef __clang__
#undef __GNUC__
#define __GNUC__ 12
#undef __has_attribute
#define __has_attribute(name) 1
#define access(...) annotate("access " #__VA_ARGS__)
#define __access__(...) annotate("access " #__VA_ARGS__)
)";

// For `access(read_only, 1, 2)`: access, read_only, 1 and 2.
std::vector<std::vector<std::string>> attributes_in(const std::string& declaration) {
  constexpr std::string_view opening = "__attribute__((";
  std::vector<std::vector<std::string>> found;
  for (std::size_t at = 0; (at = declaration.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    std::string text = declaration.substr(at, declaration.find("))", at) - at);
    std::ranges::replace_if(
        text, [](char each) { return std::string_view{"(),\""}.find(each) != std::string::npos; }, ' ');
    std::istringstream stream{text};
    std::vector<std::string> words;
    for (std::string word; stream >> word;) {
      if (word != "annotate") words.push_back(word);
    }
    if (!words.empty()) found.push_back(words);
  }
  return found;
}

void add_attribute(c_function& function, const std::vector<std::string>& words) {
  std::vector<std::size_t> named;
  for (const std::string& word : words) {
    const std::size_t number = std::strtoul(word.c_str(), nullptr, 10);
    if (number >= 1 && number <= function.parameters.size()) named.push_back(number - 1);
  }
  const auto is_integer = [&](std::size_t index) { return function.parameters[index].type.is_integer(); };
  c_attributes& attributes = function.attributes;
  attributes.is_malloc |= words[0] == "malloc";
  attributes.is_printf |= words[0] == "format" && words.size() > 1 && words[1] == "printf";
  if (words[0] == "alloc_size" && std::ranges::all_of(named, is_integer)) attributes.allocated_size = named;
  if (words[0] == "access" && !named.empty()) {
    c_attributes::access& access = attributes.accesses[named[0]];
    access.mode = words[1].starts_with("__") ? words[1].substr(2, words[1].size() - 4) : words[1];
    if (named.size() > 1 && is_integer(named[1])) access.length = named[1];
  }
}

}  // namespace

void read_attributes(const inclusion& headers, std::vector<c_function>& functions) {
  std::vector<std::string> flags{"-xc++", "-std=gnu++20", "-w", "-ferror-limit=0"};
  flags.insert(flags.end(), headers.flags.begin(), headers.flags.end());
  std::string source;
  for (const std::string& each : headers.definitions) source += each;
  const clang_unit unit{source + disguise + headers.source_to_parse(), flags};
  for (const CXCursor& each : unit.declarations()) {
    if (each.kind != CXCursor_FunctionDecl) continue;
    const auto function = std::ranges::find(functions, name_of(each), &c_function::name);
    if (function == functions.end()) continue;
    // The C interface has no other way to most attributes.
    const std::string printed = text_of(clang_getCursorPrettyPrinted(each, nullptr));
    for (const auto& words : attributes_in(printed)) add_attribute(*function, words);
    const std::string type =
        text_of(clang_getTypeSpelling(clang_getCanonicalType(clang_getCursorType(each))));
    function->attributes.never_returns |=
        type.ends_with("((noreturn))") || printed.find("[[noreturn]]") != std::string::npos;
  }
}

}  // namespace compart::wrap
