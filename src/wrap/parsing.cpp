#include "parsing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "names.hpp"

namespace compart::wrap {
namespace {

struct standard_header {
  const char* name;
  word_list types;
};

constexpr standard_header standard_headers[] = {
    {"stddef.h", "size_t ptrdiff_t wchar_t NULL"},
    {"stdio.h", "FILE"},
    {"stdint.h", "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t"},
    {"stdarg.h", "va_list"},
    {"setjmp.h", "jmp_buf"},
    {"sys/types.h", "ssize_t off_t off64_t mode_t pid_t uid_t gid_t dev_t time_t"},
};

clang_unit parse_as(std::vector<std::string> flags, const inclusion& headers, const std::string& first = "") {
  flags.insert(flags.end(), headers.flags.begin(), headers.flags.end());
  return {first + headers.source_to_parse(), flags};
}

clang_unit parse_as_cpp(const inclusion& headers) {
  return parse_as({"-xc++", "-std=gnu++20", "-Wall", "-Wextra", "-fparse-all-comments",
                   "-fretain-comments-from-system-headers"},
                  headers);
}

clang_unit parse_as_c(inclusion headers) {
  headers.lacks_extern_c = false;
  return parse_as({"-xc", "-D_GNU_SOURCE"}, headers, "#include <stdbool.h>\n");
}

// The name that a message is about.
std::string quoted_in(const std::string& message) {
  const std::size_t start = message.find('\'') + 1;
  return start == 0 ? "" : message.substr(start, message.find('\'', start) - start);
}

bool add_prerequisites(inclusion& headers, const clang_unit& failed) {
  const std::size_t before = headers.prerequisites.size();
  for (const standard_header& each : standard_headers) {
    const auto lacks_it = [&](const clang_error& error) {
      return is_among(quoted_in(error.message), each.types);
    };
    if (std::ranges::any_of(failed.errors(), lacks_it) &&
        std::ranges::count(headers.prerequisites, each.name) == 0)
      headers.prerequisites.emplace_back(each.name);
  }
  return headers.prerequisites.size() != before;
}

// Above the header, or in a folder of its own beside the system's headers.
std::string folder_that_has(const std::string& name, const inclusion& headers) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::path folder = headers.headers.front().path; folder.has_relative_path();) {
    folder = folder.parent_path();
    for (const fs::path& each : {folder, folder / "include"}) {
      if (fs::exists(each / name, error)) return each;
    }
  }
  for (const auto& each : fs::directory_iterator{"/usr/include", error}) {
    if (fs::exists(each.path() / name, error)) return each.path();
  }
  return "";
}

std::string likely_cure(const std::string& message, const inclusion& headers) {
  const std::string name = quoted_in(message);
  if (message.ends_with("file not found")) {
    const std::string folder = folder_that_has(name, headers);
    return folder.empty()
               ? fmt::format("Add -- -IFOLDER for the folder that has {}; pkg-config --cflags may know it.",
                             name)
               : fmt::format("Add -- -I{}", folder);
  }
  if (message.starts_with("unknown argument") || message.starts_with("unsupported option"))
    return "Leave out that flag.";
  if (parse_as_c(headers).errors().empty()) {
    return "It is C that is not also C++, and a wrapper is C++. If a keyword is in the way, define it "
           "away, as with -- -Drestrict=__restrict";
  }
  if (message.starts_with("unknown type name") || message.starts_with("use of undeclared identifier")) {
    const std::string include = fmt::format("-- -include HEADER for the header that declares {}", name);
    const bool may_be_macro =
        std::ranges::none_of(name, [](char each) { return each >= 'a' && each <= 'z'; });
    return may_be_macro ? fmt::format("Add -- -D{}= if that is a macro, or {}.", name, include)
                        : fmt::format("Add {}.", include);
  }
  return "If it needs a macro or another header first, add -- -DNAME or -- -include HEADER. If it is a part "
         "of another header, give that one.";
}

[[noreturn]] void refuse_to_parse(const clang_unit& failed, const inclusion& headers) {
  constexpr std::size_t most_shown = 3;
  const std::span errors{failed.errors()};
  std::string text = fmt::format("{} does not parse:\n", headers.names());
  for (const clang_error& each : errors.first(std::min(errors.size(), most_shown)))
    text += fmt::format("  {}\n", each.with_place);
  throw std::runtime_error{text + likely_cure(errors.front().message, headers)};
}

bool has_mangled_function(const clang_unit& unit) {
  return std::ranges::any_of(unit.declarations(), [](CXCursor each) {
    // The C library has overloads for C++, which are inline or have a label.
    return each.kind == CXCursor_FunctionDecl && clang_getCursorLinkage(each) == CXLinkage_External &&
           clang_Cursor_isFunctionInlined(each) == 0 &&
           text_of(clang_Cursor_getMangling(each)).starts_with("_Z");
  });
}

}  // namespace

clang_unit parse_headers(inclusion& headers) {
  clang_unit unit = parse_as_cpp(headers);
  if (!unit.errors().empty()) {
    if (!add_prerequisites(headers, unit)) refuse_to_parse(unit, headers);
    return parse_headers(headers);
  }
  headers.has_warnings = unit.has_warnings();
  if (!has_mangled_function(unit) || is_only_cpp(headers)) return unit;
  headers.lacks_extern_c = true;
  clang_unit enclosed = parse_as_cpp(headers);
  // A part of it that only C++ sees may have overloads or templates.
  headers.lacks_extern_c = enclosed.errors().empty();
  return headers.lacks_extern_c ? std::move(enclosed) : std::move(unit);
}

bool is_only_cpp(const inclusion& headers) { return !parse_as_c(headers).errors().empty(); }

}  // namespace compart::wrap
