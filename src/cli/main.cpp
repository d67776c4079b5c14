#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "doctor.hpp"

int main(int argc, char** argv) {
  constexpr int failure = 1, wrong_usage = 2;
  CLI::App app{"Compartments for stock C libraries", "compart"};
  app.set_version_flag("--version", COMPART_VERSION);
  app.require_subcommand(1);

  int status = 0;
  app.add_subcommand("doctor", "Say which back ends work here, why not the others, and what each costs")
      ->callback([&] { status = compart::cli::doctor() ? 0 : failure; });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // CLI11 would only say that a command is required.
    if (error.get_exit_code() != 0 && !app.remaining().empty()) {
      fmt::print(stderr, "compart: {:?} is not a command or an option. See compart --help.\n",
                 app.remaining().front());
      return wrong_usage;
    }
    return app.exit(error) == 0 ? 0 : wrong_usage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "compart: {}\n", error.what());
    return failure;
  }
  return status;
}
