#pragma once

// Runs a library as several builds in lockstep. docs/hardening.md explains it.

#include <stdexcept>
#include <string>
#include <vector>

#include <compart/start/hardening.hpp>

namespace compart {

/// These add to what the folder's variants.json says.
struct harden_options {
  std::vector<std::string> only{};  ///< functions that take no handle; empty for all
  bool selective = false;           ///< answer at once, and check behind
};

/// Does in this process what compart harden does. Throws std::runtime_error.
inline void harden(const std::string& library, const std::string& folder,
                   const harden_options& options = {}) {
  std::string only;
  for (const std::string& each : options.only) only += each + ",";
  detail::os::line problem;
  if (!detail::ask_control_plug_in(
          {"harden", folder.c_str(), library.c_str(), only.c_str(), options.selective}, problem))
    throw std::runtime_error{std::string{"compart: "} + problem.c_str() + "."};
}

/// Does in this process what compart revert does. Throws std::runtime_error.
inline void revert(const std::string& name) {
  if (detail::os::line problem; !detail::ask_control_plug_in({"revert", name.c_str()}, problem))
    throw std::runtime_error{std::string{"compart: "} + problem.c_str() + "."};
}

}  // namespace compart
