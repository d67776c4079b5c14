#pragma once

#include <string>
#include <vector>

namespace compart::cli {

// A command that is a program of its own, with options of its own, since it needs a library that nothing else
// does.
struct tool {
  const char *command, *summary, *library, *package;
};

inline constexpr tool tools[] = {
    {"diff", "Make a patch file from two builds of a program or a library", "libdw", "libdw-dev"},
    {"wrap", "Draft a wrapper from a library's header", "libclang", "libclang-16-dev"}};

// With all the words after the command. Throws std::runtime_error if it cannot.
[[noreturn]] void become(const tool& wanted, std::vector<std::string> words);

}  // namespace compart::cli
