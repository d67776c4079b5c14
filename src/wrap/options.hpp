#pragma once

#include <CLI/CLI.hpp>

#include "drafter.hpp"

namespace compart::wrap {

inline std::string unless_identifier(const std::string& name) {
  const auto belongs = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  const bool is_identifier = !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
                             std::ranges::all_of(name, belongs);
  return is_identifier ? "" : "write a letter, and then letters, digits and _";
}

inline void define_options(CLI::App& app, request& asked) {
  app.footer(
      "Flags for the header come last: compart wrap HEADER --library SONAME -o FILE -- -Iinclude -DNAME");
  app.add_option("HEADER", asked.headers, "A path, or a name as #include takes it; several make one draft")
      ->required();
  app.add_option("--library", asked.library, "The shared library; a path stands for its soname")
      ->type_name("SONAME")
      ->required();
  app.add_option("-o,--output", asked.output, "The wrapper to write")->type_name("FILE")->required();
  app.add_option("--name", asked.name,
                 "The library's name in reports and settings; by default from its soname")
      ->check(unless_identifier);
  app.add_flag("--force", asked.may_overwrite, "Overwrite FILE if it is there");
}

}  // namespace compart::wrap
