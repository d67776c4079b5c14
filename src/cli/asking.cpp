#include "asking.hpp"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <compart/control/client.hpp>
#include <compart/os/file_identity.hpp>

namespace compart::cli {
namespace {

using detail::owned_descriptor;
using detail::refuse;

// Not open if it is ours, or may not be entered.
owned_descriptor namespace_of(pid_t process, const char* kind) {
  owned_descriptor theirs{open(fmt::format("/proc/{}/ns/{}", process, kind).c_str(), O_RDONLY | O_CLOEXEC)};
  const bool is_ours = detail::os::identity_of(theirs.get()) ==
                       detail::os::identity_of(fmt::format("/proc/self/ns/{}", kind).c_str());
  return is_ours ? owned_descriptor{} : std::move(theirs);
}

// Root may enter at once. Anyone else has the right only in the user namespace that made the network, which
// may lie above the process's own.
bool enter_network(int network) {
  if (setns(network, CLONE_NEWNET) == 0) return true;
  const owned_descriptor maker{ioctl(network, NS_GET_USERNS)};
  return maker.is_open() && setns(maker.get(), CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
}

// As its root, or as the process's user where it maps no root.
void enter_users(int users, pid_t process) {
  // This fails if entering the network has brought us here.
  setns(users, CLONE_NEWUSER);
  struct stat status {};
  if (syscall(SYS_setresuid, 0, 0, 0) != 0 && stat(fmt::format("/proc/{}", process).c_str(), &status) == 0)
    syscall(SYS_setresuid, status.st_uid, status.st_uid, status.st_uid);
}

// A child that shares our descriptors enters the namespaces and connects, so that nothing else of ours is
// ever in a container's.
int connect_from_inside(const detail::socket_address& address, time_t patience_seconds, pid_t process,
                        int network, int users) {
  owned_descriptor link{open("/", O_PATH | O_CLOEXEC)};
  const auto child = static_cast<pid_t>(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
  if (child == 0) {
    if (network >= 0 && !enter_network(network)) _exit(EPERM);
    if (users >= 0) enter_users(users, process);
    const int made = detail::connect_socket(address, patience_seconds);
    _exit(made >= 0 && dup3(made, link.get(), O_CLOEXEC) >= 0 && close(made) == 0 ? 0 : errno);
  }
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child) return -1;
  errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  return errno == 0 ? link.release() : -1;
}

owned_descriptor connect_inside(pid_t process, const std::string& place, bool is_its_own_name,
                                time_t patience_seconds) {
  // A path may be too long with the process's root before it.
  const bool has_root = is_its_own_name && !place.starts_with('@');
  const owned_descriptor file{
      has_root ? open(fmt::format("/proc/{}/root{}", process, place).c_str(), O_PATH | O_CLOEXEC) : -1};
  const detail::socket_address address{file.is_open() ? fmt::format("/proc/{}/fd/{}", getpid(), file.get())
                                                      : place};
  const owned_descriptor network = place.starts_with('@') ? namespace_of(process, "net") : owned_descriptor{};
  const owned_descriptor users = place.starts_with('@') ? namespace_of(process, "user") : owned_descriptor{};
  return detail::checked_link(
      network.is_open() || (users.is_open() && geteuid() == 0)
          ? connect_from_inside(address, patience_seconds, process, network.get(), users.get())
          : detail::connect_socket(address, patience_seconds),
      place);
}

}  // namespace

std::optional<nlohmann::json> ask_process(const process_facts& process, const std::string& socket,
                                          const detail::control_request& asked, time_t patience_seconds) {
  const auto link_at = [&](const std::string& place) {
    return detail::connect_to_server(place, process.id, [&] {
      return connect_inside(process.id, place, socket.empty(), patience_seconds);
    });
  };
  const std::string usual = detail::default_socket(process.own_id);
  owned_descriptor link = link_at(socket.empty() ? usual : socket);
  if (const std::string own = socket.empty() && !link.is_open() ? socket_of(process) : usual; own != usual)
    link = link_at(own);
  if (!link.is_open()) return std::nullopt;
  std::optional<nlohmann::json> answer = detail::exchange(link, asked);
  if (!answer) refuse("process {} did not answer. It may be stopped, or have ended", process.id);
  return answer;
}

std::string as_plain_text(std::string_view said) {
  std::string quoted = fmt::format("{:?}", said);
  return quoted.size() == said.size() + 2 ? std::string{said} : quoted;
}

std::string text_in(const nlohmann::json& object, const char* key) {
  const nlohmann::json& value = object.at(key);
  return value.is_string() ? as_plain_text(value.get<std::string>()) : value.dump();
}

}  // namespace compart::cli
