#pragma once

#include <CLI/CLI.hpp>

#include "differ.hpp"

namespace compart::diff {

inline void define_options(CLI::App& app, request& asked, std::string& output) {
  app.add_option("OLD", asked.old_build, "The build that is running, with its symbols or a debug file")
      ->required();
  app.add_option("NEW", asked.new_build, "The build that has the fix")->required();
  app.add_option("-o,--output", output, "The patch file to write, for compart apply")
      ->type_name("NAME.so")
      ->required();
  app.add_option("--only", asked.only, "Take just these functions, as from a build with UBSan")
      ->type_name("FUNCTION");
  app.add_option("--debug-dir", asked.debug_folder,
                 "Look for separate debug files here, before /usr/lib/debug")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("FOLDER");
}

}  // namespace compart::diff
