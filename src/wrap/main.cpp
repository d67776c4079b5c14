// compart wrap. It is a program of its own so that nothing else needs libclang.

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "options.hpp"

namespace {

constexpr int failure = 1, wrong_usage = 2;

}  // namespace

int main(int argc, char** argv) try {
  compart::wrap::request asked;
  CLI::App app{"Draft a wrapper from a library's header", "compart wrap"};
  compart::wrap::define_options(app, asked);
  char** const dashes = std::find(argv, argv + argc, std::string_view{"--"});
  if (dashes != argv + argc) asked.flags.assign(dashes + 1, argv + argc);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  fmt::print("{}", compart::wrap::write_draft(asked));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "compart: {}\n", error.what());
  return failure;
}
