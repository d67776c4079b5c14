// The back end is fixed when a process starts, so each is tried in a process of its own.

#include "doctor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

#include "places.hpp"
#include "subprocess.hpp"

namespace compart::cli {
namespace {

ending probe(const char* task, const std::vector<std::string>& variables) {
  return run_to_end({helper_file("compart-probe"), task}, variables);
}

// What a probe that did not finish said last, without the words that only repeat the question.
std::string reason_in(const ending& end) {
  std::string reason = end.last_line();
  if (!reason.starts_with("compart: "))
    return fmt::format("the probe ended with status {} and signal {}: {:?}", end.exit_code, end.signal,
                       reason);
  const std::size_t but = reason.find(", but ");
  reason.erase(0, but != std::string::npos ? but + 6 : reason.find(' ') + 1);
  return reason.substr(0, reason.find(" The value "));
}

void examine(std::string_view backend) {
  std::vector<std::string> variables = own_environment();
  std::erase_if(variables, [](const std::string& each) {
    return each.starts_with("COMPART_") && !each.starts_with("COMPART_HELPER_DIR=");
  });
  variables.push_back(fmt::format("COMPART_BACKEND={}", backend));
  const ending timed = probe("time", variables);
  if (timed.exit_code != 0) return fmt::print("{:<9} does not work: {}\n", backend, reason_in(timed));
  variables.emplace_back("COMPART_ON_VIOLATION=fail");
  const bool stopped = probe("reach", variables).exit_code == 0;
  fmt::print("{:<9} {}: {} ns more for each call\n", backend,
             stopped ? "works, and stopped a stray read" : "protects nothing", timed.last_line());
}

void advise_on_huge_pages() {
  std::string setting;
  std::getline(std::ifstream{"/sys/kernel/mm/transparent_hugepage/enabled"}, setting);
  if (setting.empty() || setting.find("[never]") != std::string::npos) {
    fmt::print(
        "Transparent huge pages are off, so the cost of mprotect grows quickly with the size of SAFE.\n");
  }
}

}  // namespace

bool doctor() {
  for (const char* backend : {"pkey", "mprotect", "sealed", "process", "none"}) examine(backend);
  fmt::print("\n");
  advise_on_huge_pages();
  const ending chosen = probe("name", own_environment());
  if (chosen.exit_code != 0) {
    fmt::print("A program would not start with this environment: {}\n", chosen.last_line());
    return false;
  }
  const bool is_protected = chosen.last_line() != "none";
  fmt::print("With this environment, a program uses {}{}.\n", chosen.last_line(),
             is_protected ? "" : " and is not protected");
  return is_protected;
}

}  // namespace compart::cli
