// Tells a person at a terminal that the program ended without compart having protected anything.

#include <sys/resource.h>

#include <compart/monitor.hpp>
#include <compart/runtime/helpers.hpp>

#include "late_file.hpp"
#include "variables.hpp"

namespace compart::detail {
namespace {

[[gnu::constructor(102)]] void remember_terminal() {
  const os::errno_keeper keeper;
  char name[128];
  if (run_variables::is_first_process() && ttyname_r(STDERR_FILENO, name, sizeof name) == 0)
    terminal.path.add("{}", name);
}

// Null if something was protected.
const char* what_was_missing() {
  bool has_calls = false;
  for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
    if (each->soname == nullptr || stats(each->name).calls == 0) continue;
    // Whoever chose `none` knows what it does, and an isolated library reaches no memory.
    if (each->compartment.kind == backend_kind::none || each->compartment.remote != nullptr ||
        process().libraries->remote != nullptr)
      return nullptr;
    has_calls = true;
  }
  if (rusage children{}; !has_calls && getrusage(RUSAGE_CHILDREN, &children) == 0 && children.ru_maxrss != 0)
    return "made no call through a gate itself. --stats FILE shows whether the programs that it started did";
  if (!has_calls)
    return "made no call through a gate, so nothing was protected. compart doctor shows what --gate can take";
  return process().heap->committed.size != 0
             ? nullptr
             : "had nothing in SAFE, so no secret was protected. Try --safe openssl, or "
               "COMPART_BACKEND=sealed,process if its libraries have wrappers";
}

[[gnu::destructor(102)]] void say_if_nothing_was_protected() {
  if (terminal.path.size() == 0 || !run_variables::is_first_process()) return;
  const os::errno_keeper keeper;
  const key_opened open;
  const char* missing = what_was_missing();
  if (missing == nullptr) return;
  os::line line;
  line.add("compart: {:?} {}.\n", program_invocation_short_name, missing);
  // Many programs close their standard error before they end.
  if (isatty(STDERR_FILENO) != 0) {
    os::write_without_signals(STDERR_FILENO, line.c_str(), line.size());
  } else {
    terminal.add(line.c_str(), line.size());
  }
}

}  // namespace
}  // namespace compart::detail
