#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "doctor.hpp"
#include "remote.hpp"
#include "run.hpp"
#include "signing.hpp"

namespace cli = compart::cli;

int main(int argc, char** argv) {
  constexpr int failure = 1, wrong_usage = 2;
  CLI::App app{"Compartments for stock C libraries", "compart"};
  app.set_version_flag("--version", COMPART_VERSION);
  app.require_subcommand(1);

  int status = 0;
  app.add_subcommand("doctor", "Say which back ends work here, why not the others, and what each costs")
      ->callback([&] { status = cli::doctor() ? 0 : failure; });

  cli::target where;
  std::string file, name, key, expires;
  bool as_json = false;
  const auto add_remote = [&](const char* command, const char* help) {
    CLI::App* added = app.add_subcommand(command, help);
    added->add_option("PID", where.process, "A process that has a control server; its forked workers follow")
        ->required()
        ->check(CLI::Range(1, INT_MAX).description(""));
    added->add_option("--socket", where.socket, "Where it listens, if it was told to listen elsewhere");
    return added;
  };
  add_remote("status", "Show a process's libraries, patches, calls and violations")
      ->callback([&] { cli::show_status(where, as_json); })
      ->add_flag("--json", as_json, "Print JSON");
  add_remote("apply", "Put a patch file in force, or update the patch that has its name")
      ->callback([&] { cli::apply(where, file); })
      ->add_option("FILE", file, "A .so from compart_add_patch, or a .py; FILE.sig goes with it")
      ->required();
  cli::upgrade_options how;
  CLI::App* upgrade = add_remote(
      "upgrade", "Give new handles to another build of a library; open ones finish where they are");
  upgrade->callback([&] { cli::upgrade(where, file, how); });
  upgrade->add_option("LIBRARY", how.library, "As compart status names it, such as zlib")->required();
  upgrade->add_option("FILE", file, "The other build, with the same soname; FILE.sig goes with it")
      ->required();
  CLI::Option* only =
      upgrade->add_option("--only", how.only, "Take just these functions, from a build of the same version")
          ->type_name("FUNCTION");
  upgrade
      ->add_option("--deadline", how.deadline_seconds,
                   "Poison the handles that are still on an older copy by then")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 366 * 86'400.0).description(""))
      ->excludes(only);
  CLI::App* backend =
      add_remote("backend", "Give a library's new handles to a helper process, or take that back");
  backend->callback([&] { cli::switch_backend(where, how.library, name); });
  backend->add_option("LIBRARY", how.library, "As compart status names it, such as zlib")->required();
  backend->add_option("BACKEND", name, "process, or the one that the library started with")->required();
  add_remote("revert", "Take a patch or an upgrade back")
      ->callback([&] { cli::revert(where, name); })
      ->add_option("NAME", name, "Its file's name up to the first dot")
      ->required();

  cli::run_options running;
  CLI::App* run = app.add_subcommand("run", "Run an unmodified program with its libraries wrapped");
  run->footer("The program and its arguments come last: compart run [OPTIONS] -- COMMAND...");
  run->allow_extras()->callback([&] {
    if (running.command.empty() || !run->remaining().empty())
      throw CLI::ValidationError{"Write compart run [OPTIONS] -- COMMAND..."};
    cli::run(running);
  });
  run->add_flag("--control", running.control, "Start the control server");
  run->add_option("--safe", running.safe, "Keep this library's memory in SAFE")
      ->check(CLI::IsMember({"openssl"}));
  run->add_option("--preload", running.preloads, "More wrappers, from compart_add_preload")
      ->type_name("FILE")
      ->allow_extra_args(false);
  run->add_option("--stats", running.statistics_file,
                  "Each process adds a line of JSON with its call counts as it exits")
      ->type_name("FILE");
  CLI::Option* policy = run->add_option("--system-calls", running.policy_file,
                                        "Allow only the system calls that this file names")
                            ->type_name("FILE");
  run->add_flag("--log-only", running.log_only, "Name the other system calls, but let them through")
      ->needs(policy);
  // CLI11 would split a word in brackets at its commas, so it does not see the program's.
  char** const separator = std::find(argv, argv + argc, std::string_view{"--"});
  if (argc > 1 && argv[1] == std::string_view{"run"} && separator != argv + argc) {
    running.command.assign(separator + 1, argv + argc);
    argc = static_cast<int>(separator - argv);
  }

  app.add_subcommand("keygen", "Write a secret NAME.key, and NAME.pub for COMPART_TRUSTED_KEYS")
      ->callback([&] { cli::generate_key(name); })
      ->add_option("NAME", name, "The files' path, without the suffix")
      ->required();
  CLI::App* sign = app.add_subcommand("sign", "Write FILE.sig, which covers the file's bytes and its name");
  sign->callback([&] { cli::sign(key, file, expires); })
      ->add_option("FILE", file, "A patch, or a build of a library")
      ->required();
  sign->add_option("--key", key, "A NAME.key from compart keygen")->required();
  sign->add_option("--expires", expires,
                   "From when it no longer loads, in UTC: 2031-01-31 or 2031-01-31T12:00:00Z");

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
