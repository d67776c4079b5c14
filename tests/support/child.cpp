#include "child.hpp"

#include <sys/resource.h>

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include <string_view>

namespace support {
namespace {

constexpr std::string_view child_flag = "--child";

// Bodies are named by their distance from this function, which is the same in every run of the program.
std::intptr_t landmark() { return reinterpret_cast<std::intptr_t>(&landmark); }

ending start_child(std::intptr_t body, const std::string& argument, const environment& variables) {
  return run({"/proc/self/exe", std::string{child_flag}, std::to_string(body - landmark()), argument},
             variables);
}

environment with_inherited(environment variables) {
  const std::size_t given = variables.size();
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view inherited = *each;
    bool overridden = false;
    for (std::size_t index = 0; index < given; ++index) {
      overridden |= variables[index].starts_with(inherited.substr(0, inherited.find('=') + 1));
    }
    if (!overridden) variables.emplace_back(inherited);
  }
  return variables;
}

// From 3.2 on it imports two functions of zstd that have no description, and an isolated zstd says so.
void drop_notice_on_openssl(std::string& output) {
  const std::size_t found = output.find("/libcrypto.so.3 imports ZSTD_create");
  if (found == std::string::npos) return;
  const std::size_t start = output.rfind("compart: zstd runs in ", found);
  output.erase(start, output.find('\n', found) + 1 - start);
}

}  // namespace

ending run(const std::vector<std::string>& command, const environment& variables) {
  const rlimit no_core{0, RLIM_INFINITY};
  setrlimit(RLIMIT_CORE, &no_core);
  ending end = compart::cli::run_to_end(command, with_inherited(variables));
  drop_notice_on_openssl(end.output);
  return end;
}

ending in_child(void (*body)(int), int argument, const environment& variables) {
  return start_child(reinterpret_cast<std::intptr_t>(body), std::to_string(argument), variables);
}

ending in_child(void (*body)(), const environment& variables) {
  return start_child(reinterpret_cast<std::intptr_t>(body), "", variables);
}

void note_progress() { alarm(300); }

void serve_as_child(int argc, char** argv) {
  if (argc != 4 || argv[1] != child_flag) return;
  note_progress();
  (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
  const std::intptr_t body = landmark() + std::stol(argv[2]);
  if (*argv[3] == '\0') {
    reinterpret_cast<void (*)()>(body)();
  } else {
    reinterpret_cast<void (*)(int)>(body)(std::stoi(argv[3]));
  }
  std::exit(0);
}

void expect(bool condition, const char* text, int line) {
  if (condition) return;
  (void)std::fprintf(stderr, "line %d expected %s\n", line, text);
  _exit(99);
}

}  // namespace support
