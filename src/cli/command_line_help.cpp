#include "command_line_help.hpp"

#include <fmt/ranges.h>

namespace compart::cli {
namespace {

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

std::vector<const CLI::Option*> options_of(const CLI::App& command, bool are_positional) {
  return command.get_options([&](const CLI::Option* each) {
    return each->get_positional() == are_positional && each != command.get_help_ptr();
  });
}

std::vector<std::string> spellings_of(const CLI::Option& option) {
  std::vector<std::string> all;
  for (const std::string& each : option.get_snames()) all.push_back("-" + each);
  for (const std::string& each : option.get_lnames()) all.push_back("--" + each);
  return all;
}

// Empty for a flag.
std::string value_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  return option.get_items_expected_max() == 0 ? "" : type.substr(0, type.find(':'));
}

bool takes_process(const CLI::App& command) {
  const auto positional = options_of(command, true);
  return !positional.empty() && positional.front()->get_name() == "PID";
}

std::string with_escapes(std::string_view text, std::string_view special, std::string_view before) {
  std::string escaped;
  for (const char each : text)
    escaped += fmt::format("{}{}", special.find(each) != std::string_view::npos ? before : "", each);
  return escaped;
}

std::string roff(std::string_view text) { return "\\&" + with_escapes(text, "-", "\\"); }
// Between single quotes.
std::string for_zsh(std::string_view text) {
  return CLI::detail::find_and_replace(with_escapes(text, "[]:", "\\"), "'", "'\\''");
}

std::string environment_section() {
  constexpr std::pair<const char*, const char*> variables[] = {
      {"COMPART_BACKEND", "auto, or a list of pkey, mprotect, sealed, process and none"},
      {"COMPART_ON_VIOLATION", "abort, fail or log"},
      {"COMPART_LOG_FORMAT", "text or json"},
      {"COMPART_CONTROL_SOCKET", "Where the control server listens: a path, @NAME, or off"},
      {"COMPART_PATCH_DIR", "A folder whose signed files the process keeps in force"},
      {"COMPART_TRUSTED_KEYS", "A file of public keys, after which only signed files load"}};
  std::string text =
      ".SH ENVIRONMENT\nThe protected process reads these. The reference in the manual has all the others.\n";
  for (const auto& [name, meaning] : variables) text += fmt::format(".TP\n.B {}\n{}.\n", name, roff(meaning));
  return text;
}

constexpr const char* list_of_processes = "compart ps 2>/dev/null | awk 'NR > 1 { print $1 }'";

}  // namespace

std::string man_page(const CLI::App& app) {
  std::string text = fmt::format(
      ".TH COMPART 1 \"\" \"compart {}\"\n.SH NAME\ncompart \\- {}\n.SH SYNOPSIS\n.B compart\n.I "
      "COMMAND\n[\\fIARGUMENT\\fR...]\n.SH COMMANDS\n",
      COMPART_VERSION, app.get_description());
  for (const CLI::App* command : commands_of(app)) {
    text += ".SS compart " + command->get_name();
    for (const CLI::Option* each : options_of(*command, true))
      text += each->get_required() ? " " + each->get_name() : " [" + each->get_name() + "]";
    if (command->get_allow_extras()) text += " \\-\\- COMMAND...";
    text += fmt::format("\n{}.\n", roff(command->get_description()));
    if (!command->get_footer().empty()) text += fmt::format(".PP\n{}\n", roff(command->get_footer()));
    for (const CLI::Option* each : options_of(*command, true))
      text += fmt::format(".TP\n.I {}\n{}.\n", each->get_name(), roff(each->get_description()));
    for (const CLI::Option* each : options_of(*command, false)) {
      text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n",
                          roff(fmt::format("{}", fmt::join(spellings_of(*each), ", "))), value_of(*each),
                          roff(each->get_description()));
    }
  }
  return text +
         ".SH EXIT STATUS\n0 on success, 1 on a refusal or a failure, and 2 on wrong usage.\n.B compart "
         "run\nexits as its program does.\n" +
         environment_section();
}

std::string bash_completions(const CLI::App& app) {
  std::string names, cases;
  for (const CLI::App* command : commands_of(app)) {
    std::vector<std::string> options{"--help"}, with_values;
    for (const CLI::Option* each : options_of(*command, false)) {
      std::ranges::copy(spellings_of(*each), std::back_inserter(options));
      if (!value_of(*each).empty()) std::ranges::copy(spellings_of(*each), std::back_inserter(with_values));
    }
    names += " " + command->get_name();
    cases +=
        fmt::format("    {}) options='{}' with_values='{}' takes_process={} ;;\n", command->get_name(),
                    fmt::join(options, " "), fmt::join(with_values, " "), takes_process(*command) ? 1 : 0);
  }
  return fmt::format(R"sh(_compart() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} options='' with_values='' takes_process=0 words='' given=() at
  case ${{COMP_WORDS[1]}} in
{}  esac
  for ((at = 2; at < COMP_CWORD; ++at)); do
    if [[ ${{COMP_WORDS[at]}} == -- ]]; then
      ((at + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$typed")
      return
    elif [[ " $with_values " == *" ${{COMP_WORDS[at]}} "* ]]; then
      ((++at < COMP_CWORD)) || return
    elif [[ ${{COMP_WORDS[at]}} != -* ]]; then
      given+=("${{COMP_WORDS[at]}}")
    fi
  done
  if ((COMP_CWORD == 1)); then
    words='--help --version{}'
  elif [[ $typed == -* ]]; then
    words=$options
  elif ((takes_process && ${{#given[@]}} == 0)); then
    words=$({})
  elif [[ ${{COMP_WORDS[1]}} == revert ]]; then
    # compgen would expand what is in a name, so only plain ones are offered.
    words=$(compart status "${{given[0]}}" 2>/dev/null | sed -nE 's/^\w+ "([[:alnum:]_+-]+)" of .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}}
complete -o default -F _compart compart
)sh",
                     cases, names, list_of_processes);
}

std::string zsh_completions(const CLI::App& app) {
  std::string names, cases;
  for (const CLI::App* command : commands_of(app)) {
    names += fmt::format("    '{}:{}'\n", command->get_name(), for_zsh(command->get_description()));
    cases += fmt::format("  {}) _arguments", command->get_name());
    for (const CLI::Option* each : options_of(*command, false)) {
      for (const std::string& spelling : spellings_of(*each))
        cases += fmt::format(" '*{}[{}]{}'", spelling, for_zsh(each->get_description()),
                             value_of(*each).empty() ? "" : ":" + value_of(*each) + ":_files");
    }
    cases +=
        fmt::format("{} '*:file:_files' ;;\n", takes_process(*command) ? " '1:PID:_compart_processes'" : "");
  }
  return fmt::format(R"sh(#compdef compart
_compart_processes() {{ compadd -- $({}) }}
if ((CURRENT == 2)); then
  local -a all=(
{}  )
  _describe command all
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                     list_of_processes, names, cases);
}

std::string fish_completions(const CLI::App& app) {
  const auto quoted = [](std::string_view text) { return "'" + with_escapes(text, "'\\", "\\") + "'"; };
  std::string text;
  for (const CLI::App* command : commands_of(app)) {
    const std::string start =
        fmt::format("complete -c compart -n '__fish_seen_subcommand_from {}'", command->get_name());
    text += fmt::format("complete -c compart -n __fish_use_subcommand -f -a {} -d {}\n", command->get_name(),
                        quoted(command->get_description()));
    if (takes_process(*command))
      text += fmt::format("{} -a {}\n", start, quoted(fmt::format("({})", list_of_processes)));
    for (const CLI::Option* each : options_of(*command, false))
      text += fmt::format("{} -l {}{} -d {}\n", start, each->get_lnames().front(),
                          value_of(*each).empty() ? "" : " -r", quoted(each->get_description()));
  }
  return text;
}

}  // namespace compart::cli
