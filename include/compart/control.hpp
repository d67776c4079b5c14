#pragma once

// Lets an operator repair the process while it runs. docs/repairing.md explains it.

#include <compart/platform/check.hpp>

#include <string>

namespace compart {

/// Each has an environment variable, which overrides it.
struct control_settings {
  std::string socket{};  ///< COMPART_CONTROL_SOCKET: a path, @name or "off"; by default one named for the PID
  std::string patch_dir{};     ///< COMPART_PATCH_DIR
  std::string trusted_keys{};  ///< COMPART_TRUSTED_KEYS
  bool forbid_weakening =
      false;                   ///< refuse a variable that would change the keys, or open a socket that is off
  bool serves_workers = true;  ///< give each forked child a thread through which repairs reach it
};

}  // namespace compart

#ifdef COMPART_DETAIL_PROTECTS
#include <memory>

#include <compart/control/host.hpp>

namespace compart {

/// Serves the compart command and the watched folder while it lives. Patches stay in force after that.
class control_server {
 public:
  /// Returns once the folder's patches are in force. Throws std::runtime_error.
  explicit control_server(const control_settings& settings = {}) {
    const shared_scope sharing;
    const bool firm = settings.forbid_weakening;
    try {
      host_ = new detail::control_host{
          {detail::control_setting("COMPART_CONTROL_SOCKET", settings.socket,
                                   firm && detail::same_name(settings.socket, "off")),
           detail::control_setting("COMPART_PATCH_DIR", settings.patch_dir, false),
           detail::control_setting("COMPART_TRUSTED_KEYS", settings.trusted_keys,
                                   firm && !settings.trusted_keys.empty())},
          settings.serves_workers};
    } catch (const std::runtime_error& error) {
      detail::refuse("compart: {}.", error.what());
    }
  }

  control_server(const control_server&) = delete;
  control_server& operator=(const control_server&) = delete;
  ~control_server() { delete static_cast<detail::control_host*>(host_); }

 private:
  void* host_;  // of a hidden type, which a visible class may not name
};

/// Whether the patch or upgrade with this name is in force for new handles, for a readiness probe.
[[nodiscard]] inline bool is_patch_in_force(std::string_view name) {
  return detail::repair_set::of_process().is_in_force(name);
}

}  // namespace compart

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <cstdio>
#include <string_view>

#include <compart/compart.hpp>

namespace compart {

struct control_server {
  explicit control_server(const control_settings& /*settings*/ = {}) {
    (void)std::fputs("compart: the program was built with COMPART_PASS_THROUGH, so it takes no repairs.\n",
                     stderr);
  }
};

[[nodiscard]] inline bool is_patch_in_force(std::string_view /*name*/) { return false; }

}  // namespace compart
#endif
