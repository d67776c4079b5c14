#pragma once

#include <compart/runtime/helpers.hpp>
#include <compart/start/configure.hpp>

// A program needs no control server to be hardened, since a plug-in has that code.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct plug_in_request {
  const char* command;
  const char* path;
  const char* library = "";
  const char* only = "";  // with commas
  bool is_selective = false;
  const char* asker = "the program";
};

// False on failure. No mutex of ours may be held.
[[gnu::cold]] inline bool ask_control_plug_in(const plug_in_request& asked, os::line& problem) {
  void* serve = plug_in_function("compart-control.so", "compart_change", problem);
  return serve != nullptr &&
         reinterpret_cast<bool (*)(const plug_in_request&, os::line&)>(serve)(asked, problem);
}

[[gnu::cold]] inline void harden_if_set(const char* library) {
  const auto variable = library_options::variable_for(library, "HARDEN");
  const char* folder = secure_getenv(variable.c_str());
  if (folder == nullptr || *folder == '\0') return;
  if (os::line problem;
      !ask_control_plug_in({"harden", folder, library, "", false, variable.c_str()}, problem))
    os::refuse_to_start("{} is set, but {}.", variable.c_str(), problem.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
