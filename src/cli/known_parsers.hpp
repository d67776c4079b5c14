#pragma once

#include "module_file.hpp"

namespace compart::cli {

// Code that commonly reads untrusted input.
struct known_parser {
  std::string_view name, reads;
  // For fnmatch, on a soname without "lib" and from ".so" on. Empty if it never comes as a library.
  const char* pattern;
  // The ends of messages that a copy of it holds, each followed by '|'. Empty if none are known.
  std::string_view messages = {};
};

// Null if it is none. A wheel's copy counts.
const known_parser* parser_with_soname(std::string_view soname);

// Those whose messages it holds, other than the one that it is. That finds copies in stripped files.
std::vector<const known_parser*> parsers_built_into(const module_file& module);

}  // namespace compart::cli
