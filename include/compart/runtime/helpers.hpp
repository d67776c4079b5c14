#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include <compart/os/message.hpp>

// Where the programs and plug-ins are that compart starts on demand.

// The CMake targets define it.
#ifndef COMPART_DETAIL_HELPER_DIR
#define COMPART_DETAIL_HELPER_DIR "/usr/local/libexec/compart"
#endif

#pragma GCC visibility push(hidden)
namespace compart::detail {

using path_text = os::text<4096>;

[[gnu::cold]] inline path_text helper_path(const char* file) {
  const auto in = [&](const char* folder) {
    path_text path;
    path.add("{}/{}", folder, file);
    return path;
  };
  if (const char* set = secure_getenv("COMPART_HELPER_DIR"); set != nullptr && *set != '\0') return in(set);
  for (const char* folder :
       {COMPART_DETAIL_HELPER_DIR, "/usr/local/libexec/compart", "/usr/libexec/compart"}) {
    if (access(in(folder).c_str(), F_OK) == 0) return in(folder);
  }
  return in(COMPART_DETAIL_HELPER_DIR);
}

// Null on failure, with the reason in `problem`.
[[gnu::cold]] inline void* plug_in_function(const char* file, const char* function, os::line& problem) {
  void* plug_in = dlopen(helper_path(file).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* found = plug_in != nullptr ? dlsym(plug_in, function) : nullptr;
  if (found == nullptr) {
    problem.add(
        "{}. {}", dlerror(),
        access(helper_path(file).c_str(), R_OK) == 0
            ? "It needs its own libraries, and room under RLIMIT_AS"
            : "Install compart's programs, in the new root too if the program has changed that, or set "
              "COMPART_HELPER_DIR");
  }
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
