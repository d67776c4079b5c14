#pragma once

#include <compart/control/protocol.hpp>

#include "processes.hpp"

namespace compart::cli {

// Sends a request to a process, in whatever namespaces it is. Without a socket, that is the process's own.
// Nothing if no control server listens there. Throws std::runtime_error if that refuses or does not answer.
std::optional<nlohmann::json> ask_process(const process_facts& process, const std::string& socket,
                                          const detail::control_request& asked, time_t patience_seconds);

// For a table or a terminal. What a process says of itself may hold any bytes.
std::string as_plain_text(std::string_view said);
// A string as that, and any other value as JSON.
std::string text_in(const nlohmann::json& object, const char* key);

}  // namespace compart::cli
