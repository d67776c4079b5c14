#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "check.hpp"
#include "command_line_help.hpp"
#include "diff/options.hpp"
#include "doctor.hpp"
#include "examination.hpp"
#include "ps.hpp"
#include "remote.hpp"
#include "run.hpp"
#include "signing.hpp"
#include "tools.hpp"
#include "variants/variants.hpp"
#include "wrap/options.hpp"

namespace compart::cli {
namespace {

constexpr int failure = 1, wrong_usage = 2;

struct command_line {
  CLI::App app{"Compartments for stock C libraries", "compart"};
  int status = 0;
  target where;
  upgrade_options how;
  run_options running;
  examination_options examining;
  variants_options building;
  std::string file, name, key, expires;
  std::vector<std::string> after_dashes;
  conditions provided;
  diff::request diffing;
  wrap::request drafting;
  bool as_json = false, as_metrics = false;

  CLI::App* add_remote(const char* command, const char* help) {
    CLI::App* added = app.add_subcommand(command, help);
    added->add_option("PID", where.process, "A process that has a control server; its forked workers follow")
        ->required()
        ->check(CLI::Range(1, INT_MAX).description(""));
    added->add_option("--socket", where.socket, "Where it listens, if it was told to listen elsewhere");
    return added;
  }

  CLI::App* add_for_library(const char* command, const char* help) {
    CLI::App* added = add_remote(command, help);
    added->add_option("LIBRARY", how.library, "As compart status names it, such as zlib")->required();
    return added;
  }

  void add_conditions(CLI::App* command) {
    CLI::Option* dry_run =
        command->add_flag("--dry-run", provided.is_dry_run,
                          "Make every check, say what would change, and run none of the file's code");
    command
        ->add_option("--trial", provided.trial_seconds,
                     "Have the process revert it if more calls fail or a worker dies in this time; it then "
                     "exits with 1")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.1, 86'400.0).description(""))
        ->excludes(dry_run);
  }

  void add_listings() {
    app.add_subcommand("ps", "List the processes that have a control server")
        ->callback([&] { list_processes(as_json); })
        ->add_flag("--json", as_json, "Print JSON");
    CLI::App* command = add_remote("status", "Show a process's libraries, patches, calls and violations");
    command->callback([&] {
      show_status(where, as_json ? status_form::json : as_metrics ? status_form::metrics : status_form::text);
    });
    CLI::Option* json = command->add_flag("--json", as_json, "Print JSON");
    command->add_flag("--prometheus", as_metrics, "Print metrics, as for node_exporter's textfile collector")
        ->excludes(json);
  }

  // The build runs it.
  void add_own_description() {
    static const std::map<std::string, std::string (*)(const CLI::App&)> writers{
        {"man", man_page}, {"bash", bash_completions}, {"zsh", zsh_completions}, {"fish", fish_completions}};
    app.add_subcommand("describe-itself")
        ->group("")
        ->callback([&] { fmt::print("{}", writers.at(name)(app)); })
        ->add_option("FORM", name)
        ->required()
        ->check(CLI::IsMember(writers));
    for (const tool& each : tools) app.add_subcommand(each.command, each.summary);
    diff::define_options(*app.get_subcommand("diff"), diffing, file);
    wrap::define_options(*app.get_subcommand("wrap"), drafting);
  }

  void add_repairs() {
    CLI::App* command =
        add_remote("apply", "Put a patch file in force, or update the patch that has its name");
    command->callback([&] { cli::apply(where, file, provided); });
    command
        ->add_option("FILE", file,
                     "A .so from compart diff or compart_add_patch, or a .py; FILE.sig goes with it")
        ->required();
    add_conditions(command);
    command->add_flag("--require-in-force", provided.must_be_in_force,
                      "Refuse a patch that would be skipped for its version");

    command = add_for_library(
        "upgrade", "Give new handles to another build of a library; open ones finish where they are");
    command->callback([&] { upgrade(where, file, how, provided); });
    add_conditions(command);
    command->add_option("FILE", file, "The other build, with the same soname; FILE.sig goes with it")
        ->required();
    CLI::Option* only =
        command->add_option("--only", how.only, "Take just these functions, from a build of the same version")
            ->type_name("FUNCTION");
    command
        ->add_option("--deadline", how.deadline_seconds,
                     "Poison the handles that are still on an older copy by then")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 366 * 86'400.0).description(""))
        ->excludes(only);

    command =
        add_for_library("harden", "Give new handles and calls with none to several builds that must agree");
    command->callback([&] { harden(where, file, how); });
    command->add_option("FOLDER", file, "From compart variants; FOLDER.sig goes with it")->required();
    command->add_option("--only", how.only, "Harden just these functions, which take no handle")
        ->type_name("FUNCTION");
    command->add_flag("--selective", how.selective,
                      "Answer at once, so that output may be used before it is checked");

    add_for_library("backend",
                    "Give a library's new handles to the sealed or process back end, or take that back")
        ->callback([&] { switch_backend(where, how.library, name); })
        ->add_option("BACKEND", name, "sealed, process, or the one that the library started with")
        ->required();
    add_remote("revert", "Take a patch, an upgrade or a hardening back")
        ->callback([&] { revert(where, name); })
        ->add_option("NAME", name, "Its file's or folder's name up to the first dot")
        ->required();
  }

  static std::array<CLI::Option*, 2> add_gate_options(CLI::App* command, std::vector<std::string>& gates,
                                                      std::vector<std::string>& preloads) {
    return {command->add_option("--gate", gates, "Gate this library by name; a path stands for its soname")
                ->type_name("SONAME")
                ->allow_extra_args(false),
            command->add_option("--preload", preloads, "More wrappers, from compart_add_preload")
                ->type_name("FILE")
                ->allow_extra_args(false)};
  }

  void add_doctor() {
    CLI::App* command = app.add_subcommand(
        "doctor",
        "Say which back ends work here and what each costs, or what compart run would do with a program");
    CLI::Option* program =
        command->add_option("PROGRAM", examining.program, "A name on the PATH, or a path; it is not run");
    for (CLI::Option* each : add_gate_options(command, examining.gates, examining.preloads))
      each->needs(program);
    command->callback([this, program] {
      status = (program->count() != 0 ? examine_program(examining) : doctor()) ? 0 : failure;
    });
  }

  void add_run() {
    CLI::App* command = app.add_subcommand("run", "Run an unmodified program with its libraries wrapped");
    command->footer("The program and its arguments come last: compart run [OPTIONS] -- COMMAND...");
    command->allow_extras()->callback([this, command] {
      running.command = after_dashes;
      if (const auto extras = command->remaining(); !extras.empty() && extras.front().starts_with("--"))
        throw CLI::ValidationError{
            fmt::format("compart run has no option {:?}. compart run --help lists them", extras.front())};
      if (running.command.empty() || !command->remaining().empty())
        throw CLI::ValidationError{"Write compart run [OPTIONS] -- COMMAND..."};
      run(running);
    });
    command->add_flag("--control", running.control, "Start the control server");
    command->add_option("--safe", running.safe, "Keep this library's memory in SAFE")
        ->check(CLI::IsMember({"openssl"}));
    add_gate_options(command, running.gates, running.preloads);
    command
        ->add_option("--stats", running.statistics_file,
                     "Each process adds a line of JSON with its call counts as it exits")
        ->type_name("FILE");
    CLI::Option* policy = command
                              ->add_option("--system-calls", running.policy_file,
                                           "Allow only the system calls that this file names")
                              ->type_name("FILE");
    command->add_flag("--log-only", running.log_only, "Name the other system calls, but let them through")
        ->needs(policy);
  }

  void add_check() {
    CLI::App* command = app.add_subcommand(
        "check", "Run a program with every description held strictly, and name the wrong ones");
    command->footer("The program and its arguments come last: compart check [OPTIONS] -- COMMAND...");
    command->allow_extras()->callback([this, command] {
      running.command = after_dashes;
      if (running.command.empty() || !command->remaining().empty())
        throw CLI::ValidationError{"Write compart check [OPTIONS] -- COMMAND..."};
      status = check(running);
    });
    command->add_option("--preload", running.preloads, "More wrappers, from compart_add_preload")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  void add_variants() {
    CLI::App* command =
        app.add_subcommand("variants", "Profile a library, and build a folder for compart harden");
    command->footer("Flags for the compiler and the linker come last: compart variants ... -- -Iinclude -lm");
    command->callback([&] {
      building.flags = after_dashes;
      build_variants(building);
    });
    command->add_option("SOURCE", building.sources, "The library's C or C++ files")
        ->required()
        ->check(CLI::ExistingFile.description(""));
    command->add_option("--library", building.library, "As its wrapper names it, such as zlib")->required();
    command
        ->add_option("--workload", building.workload, "A shell command that uses the library through compart")
        ->required();
    command->add_option("--output", building.output, "The folder to write")->required();
    command
        ->add_option("--by", building.method,
                     "Split ASan's checks, split UBSan's, or set ASan, MSan and UBSan side by side")
        ->check(CLI::IsMember({"checks", "sanitizers", "combination"}))
        ->capture_default_str();
    command->add_option("--count", building.count, "How many to split them over")
        ->check(CLI::Range(1, 8))
        ->capture_default_str();
    command->add_option("--runs", building.runs, "How often to time each build")
        ->check(CLI::Range(1, 1'000))
        ->capture_default_str();
    command->add_option("--clang", building.clang,
                        "The compiler, version 16 or later; by default the first on the PATH");
    command->add_option("--keep", building.kept,
                        "A folder for the builds that it measures, each as a folder of one variant");
  }

  void add_signing() {
    app.add_subcommand("keygen", "Write a secret NAME.key, and NAME.pub for COMPART_TRUSTED_KEYS")
        ->callback([&] { generate_key(name); })
        ->add_option("NAME", name, "The files' path, without the suffix")
        ->required();
    CLI::App* command =
        app.add_subcommand("sign", "Write FILE.sig, which covers the file's bytes and its name");
    command->callback([&] { sign(key, file, expires); })
        ->add_option("FILE", file, "A patch, a build of a library, or a folder of variants")
        ->required();
    command->add_option("--key", key, "A NAME.key from compart keygen")->required();
    command->add_option("--expires", expires,
                        "From when it no longer loads, in UTC: 2031-01-31 or 2031-01-31T12:00:00Z");
  }

  int carry_out(int argc, char** argv) try {
    for (const tool& each : tools) {
      if (argc > 1 && argv[1] == std::string_view{each.command}) become(each, {argv + 2, argv + argc});
    }
    app.set_version_flag("--version", COMPART_VERSION);
    app.require_subcommand(1);
    add_doctor();
    add_listings();
    add_repairs();
    add_run();
    add_check();
    add_variants();
    add_signing();
    add_own_description();
    // CLI11 would split a word in brackets at its commas, so it does not see those of other programs.
    char** const dashes = std::find(argv, argv + argc, std::string_view{"--"});
    if (dashes != argv + argc &&
        (argv[1] == std::string_view{"run"} || argv[1] == std::string_view{"check"} ||
         argv[1] == std::string_view{"variants"})) {
      after_dashes.assign(dashes + 1, argv + argc);
      argc = static_cast<int>(dashes - argv);
    }
    app.parse(argc, argv);
    return status;
  } catch (const CLI::ParseError& error) {
    // CLI11 would only say that a command is required.
    if (error.get_exit_code() == 0 || app.remaining().empty()) return app.exit(error) == 0 ? 0 : wrong_usage;
    fmt::print(stderr, "compart: {:?} is not a command or an option. See compart --help.\n",
               app.remaining().front());
    return wrong_usage;
  }
};

}  // namespace
}  // namespace compart::cli

int main(int argc, char** argv) try {
  return compart::cli::command_line{}.carry_out(argc, argv);
} catch (const std::exception& error) {
  fmt::print(stderr, "compart: {}\n", error.what());
  return compart::cli::failure;
}
