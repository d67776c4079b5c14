#pragma once

// The part of the example that has nothing to do with compart.

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace http {

struct request {
  std::string_view target, authorization;
  std::span<const char> body;
};

struct response {
  unsigned status;
  std::string body;
};

// Serves on loopback, with a thread for each of the buffers that bodies are read into. It prints the port,
// which the system chooses if it is 0, and does not return.
void serve(unsigned short port, std::span<const std::span<char>> buffers,
           const std::function<response(const request&)>& answer);

}  // namespace http
