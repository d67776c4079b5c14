// What the options of compart run ask for at the program's start and end.

#include <compart/monitor.hpp>
#include <compart/runtime/helpers.hpp>
#include <compart/start/watchers.hpp>

#include "checking.hpp"
#include "gates.hpp"
#include "late_file.hpp"
#include "openssl.hpp"
#include "variables.hpp"

namespace compart::detail {
namespace {

using run_variables::is_first_process;

void start_openssl() {
  os::for_each_module([](const os::elf_module& module) {
    if (module.is_executable() && function_in(module, "free") != nullptr) {
      os::refuse_to_start(
          "{} has a malloc of its own, so freed copies of keys cannot be wiped. Leave out --safe openssl.",
          module.path());
    }
  });
  if (!keep_loaded_openssl_in_safe() && is_first_process()) {
    os::say(
        "{:?} has no shared OpenSSL so far. --safe openssl covers one that it or its children load, and no "
        "static copy.",
        program_invocation_short_name);
  }
}

void start_control() {
  os::line problem;
  void* serve = plug_in_function("compart-control.so", "compart_serve", problem);
  if (serve == nullptr) os::refuse_to_start("the control server cannot be loaded: {}.", problem.c_str());
  reinterpret_cast<void (*)(bool)>(serve)(is_first_process());
}

[[gnu::constructor(102)]] void start_run() {
  const looking_at_modules ours;
  process().libraries->after_loads = [] {
    gate_what_is_loaded();
    keep_loaded_openssl_in_safe();
  };
  gate_what_is_loaded();
  check_program_for_copies();
  start_checking();
  if (const char* file = std::getenv(run_variables::statistics_file)) statistics_file.path.add("{}", file);
  if (std::getenv(run_variables::safe_openssl) != nullptr) start_openssl();
  if (std::getenv(run_variables::control) != nullptr) start_control();
}

[[gnu::destructor(102)]] void end_checking() { note_unchecked_libraries(); }

[[gnu::destructor(102)]] void write_statistics() {
  if (statistics_file.path.size() == 0) return;
  const key_opened open;
  os::text<8'192> line;
  line.add(R"({{"pid":{},"libraries":[)", getpid());
  for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
    const library_statistics counted = stats(each->name);
    line.add(R"({{"name":"{}","backend":"{}","calls":{},"violations":{},"bytes_copied":{}}}{})", each->name,
             name_of(each->compartment.kind), counted.calls, counted.violations, counted.bytes_copied,
             each->next != nullptr ? "," : "");
  }
  line.add("]}}\n");
  if (!statistics_file.add(line.c_str(), line.size()))
    os::say("cannot add to {:?} ({}).", statistics_file.path.c_str(), os::error_name(errno));
}

}  // namespace

void keep_late_files_open() {
  statistics_file.keep_open();
  terminal.keep_open();
}

}  // namespace compart::detail
