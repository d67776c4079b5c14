#pragma once

// Runs a piece of a test in a fresh process, which may have other settings and is allowed to die.

#include <string>
#include <vector>

#include "cli/subprocess.hpp"

namespace support {

using compart::cli::ending;

// Items of the form NAME=VALUE, on top of this process's own.
using environment = std::vector<std::string>;

ending run(const std::vector<std::string>& command, const environment& variables = {});

// The child starts this program again and calls `body`, so the body can capture nothing.
ending in_child(void (*body)(int), int argument, const environment& variables = {});
ending in_child(void (*body)(), const environment& variables = {});

// If this process is such a child, runs the body and exits.
void serve_as_child(int argc, char** argv);

// A child that neither ends nor calls this for five minutes is killed, so that a hang becomes a failure.
void note_progress();

// In a child: ends it with a message unless the condition holds.
void expect(bool condition, const char* text, int line);

}  // namespace support

#define EXPECT(...) support::expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)
