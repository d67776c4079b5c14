#pragma once

#include <unistd.h>

#include <compart/runtime/sonames.hpp>
#include <cstdlib>

// How compart run tells the preload library what to do. The program's children inherit them. The preload
// libraries of earlier releases read them too, so none may change its meaning.

namespace compart::detail::run_variables {

inline constexpr char first_process[] = "COMPART_RUN_PID";
inline constexpr char control[] = "COMPART_RUN_CONTROL";
inline constexpr auto& gated = gated_variable;
// Some functions of each gated library, by which a program's own copy is known: SONAME=f+g,SONAME=h
inline constexpr char gated_samples[] = "COMPART_RUN_GATE_SAMPLES";
inline constexpr char safe_openssl[] = "COMPART_RUN_SAFE_OPENSSL";
inline constexpr char statistics_file[] = "COMPART_RUN_STATS";

inline bool is_first_process() {
  const char* number = std::getenv(first_process);
  return number != nullptr && std::strtol(number, nullptr, 10) == getpid();
}

}  // namespace compart::detail::run_variables
