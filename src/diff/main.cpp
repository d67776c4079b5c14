// compart diff. It is a program of its own so that nothing else needs libdw.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "cli/output_file.hpp"
#include "options.hpp"

int main(int argc, char** argv) try {
  constexpr int wrong_usage = 2;
  compart::diff::request asked;
  std::string output;
  CLI::App app{"Make a patch file from two builds of a program or a library", "compart diff"};
  compart::diff::define_options(app, asked, output);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  for (const std::string& each : {asked.old_build, asked.new_build}) {
    if (std::error_code unused; std::filesystem::equivalent(each, output, unused))
      throw std::runtime_error{fmt::format("cannot write {:?}: it is one of the two builds", output)};
  }
  compart::cli::check_output(output, true);
  const compart::diff::patch made = compart::diff::make_patch(asked);
  compart::cli::write_output(output, made.bytes, true);
  fmt::print("wrote {:?} {}", output, made.listing);
  (void)std::fflush(stdout);
  for (const std::string& each : made.warnings) fmt::print(stderr, "compart: warning: {}.\n", each);
  return 0;
} catch (const std::exception& error) {
  const std::string_view reason = error.what();
  fmt::print(stderr, "compart: {}{}\n", reason, reason.ends_with('.') ? "" : ".");
  return EXIT_FAILURE;
}
