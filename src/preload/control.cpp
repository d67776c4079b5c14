// compart-control.so: the control server of compart run --control.

#include <compart/control.hpp>

extern "C" [[gnu::visibility("default")]] void compart_serve(bool is_first_process) try {
  namespace detail = compart::detail;
  std::string socket = detail::control_setting("COMPART_CONTROL_SOCKET", "", false);
  // A place that was set can serve only one process.
  if (!is_first_process && !socket.empty()) socket = "off";
  const std::string folder = detail::control_setting("COMPART_PATCH_DIR", "", false);
  if (!is_first_process && socket == "off" && folder.empty()) return;
  static const detail::control_host host{
      {socket, folder, detail::control_setting("COMPART_TRUSTED_KEYS", "", false)}};
} catch (const std::runtime_error& error) {
  compart::detail::os::refuse_to_start("{}.", error.what());
}
