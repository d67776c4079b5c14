// compart-control.so: repairs for programs that do not include <compart/control.hpp>.

#include <compart/control.hpp>

namespace detail = compart::detail;

extern "C" [[gnu::visibility("default")]] bool compart_change(const detail::plug_in_request& asked,
                                                              detail::os::line& problem) {
  const compart::shared_scope sharing;
  try {
    detail::control_request request{.command = asked.command,
                                    .name = detail::patch_name_of(detail::named_path(asked.path)),
                                    .library = asked.library,
                                    .selective = asked.is_selective};
    for (std::string_view list = asked.only; !list.empty();)
      request.only.emplace_back(detail::take_item(list));
    if (request.command == "harden") request = detail::with_file(std::move(request), asked.path);
    detail::control_commands commands{{detail::control_setting("COMPART_TRUSTED_KEYS", "", false)}};
    commands.change(std::move(request), {asked.asker});
    return true;
  } catch (const std::runtime_error& error) {
    problem.add("{}", error.what());
    return false;
  }
}

// For compart run --control.
extern "C" [[gnu::visibility("default")]] void compart_serve(bool is_first_process) try {
  std::string socket = detail::control_setting("COMPART_CONTROL_SOCKET", "", false);
  // A place that was set can serve only one process.
  if (!is_first_process && !socket.empty()) socket = "off";
  const std::string folder = detail::control_setting("COMPART_PATCH_DIR", "", false);
  if (!is_first_process && socket == "off" && folder.empty()) return;
  static const detail::control_host host{
      {socket, folder, detail::control_setting("COMPART_TRUSTED_KEYS", "", false)}};
} catch (const std::runtime_error& error) {
  detail::os::refuse_to_start("{}.", error.what());
}
