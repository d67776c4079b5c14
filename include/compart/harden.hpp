#pragma once

// Runs a library as several builds in lockstep. docs/hardening.md explains it.

#include <compart/platform/check.hpp>

#include <string>
#include <vector>

namespace compart {

/// These add to what the folder's variants.json says.
struct harden_options {
  std::vector<std::string> only{};  ///< functions that take no handle; empty for all
  bool selective = false;           ///< answer at once, and check behind
};

}  // namespace compart

#ifdef COMPART_DETAIL_PROTECTS
#include <stdexcept>

#include <compart/start/hardening.hpp>

namespace compart {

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

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <compart/pass_through/refusal.hpp>

namespace compart {

inline void harden(const std::string& /*library*/, const std::string& /*folder*/,
                   const harden_options& /*options*/ = {}) {
  detail::refuse_in_pass_through("harden");
}
inline void revert(const std::string& /*name*/) { detail::refuse_in_pass_through("revert"); }

}  // namespace compart
#endif
