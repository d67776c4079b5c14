#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>

// A process's status, for people and for Prometheus. It may be from an earlier release, with fewer fields.

namespace compart::cli {

void print_status(pid_t process, const nlohmann::json& status);
// Throws std::runtime_error if the process is too old for that.
void print_metrics(pid_t process, const nlohmann::json& status);

}  // namespace compart::cli
