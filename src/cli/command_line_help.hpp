#pragma once

#include <CLI/CLI.hpp>

// The man page and the shells' completions, from the commands' own definitions.

namespace compart::cli {

std::string man_page(const CLI::App& app);
std::string bash_completions(const CLI::App& app);
std::string zsh_completions(const CLI::App& app);
std::string fish_completions(const CLI::App& app);

}  // namespace compart::cli
