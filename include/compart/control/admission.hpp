#pragma once

#include <sys/auxv.h>
#include <sys/socket.h>

#include <fstream>
#include <optional>

#include <compart/live/refusal.hpp>
#include <compart/os/file_identity.hpp>

// Which users may control a process: root, and its own.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Nothing while the process could become another user again, or has rights from a setuid, setgid or
// capability bit: whoever it is for now must not gain the rest.
inline std::optional<uid_t> sole_user() {
  uid_t real = 0, effective = 0, saved = 0;
  if (getresuid(&real, &effective, &saved) != 0 || real != effective || real != saved ||
      getauxval(AT_SECURE) != 0)
    return std::nullopt;
  return real;
}

// The number that the kernel gives for every user whom this user namespace does not map, if there are such.
inline std::optional<uid_t> number_of_unmapped_users() {
  std::ifstream ranges{"/proc/self/uid_map"};
  std::uint64_t mapped = 0;
  for (std::uint64_t inner = 0, outer = 0, count = 0; ranges >> inner >> outer >> count;) mapped += count;
  const bool has_no_namespaces = !ranges.is_open() && errno == ENOENT && access("/proc/self/stat", F_OK) == 0;
  if (mapped == UINT32_MAX || has_no_namespaces) return std::nullopt;
  uid_t overflow = 0;
  return std::ifstream{"/proc/sys/kernel/overflowuid"} >> overflow ? overflow : 65'534;
}

// It looks at the user namespace at the start, since /proc may be out of reach later.
class admission {
 public:
  // A worker often has another user than its parent, whose other processes must not gain by it what the
  // kernel denies them.
  void keep_to_first_user() { is_for_first_user_ = true; }

  // After the process may have entered another, where the numbers mean other users. Returns whether it has.
  bool follow_namespace() {
    const os::file_identity present = os::identity_of("/proc/self/ns/user");
    if (std::exchange(namespace_, present) == present && present != os::file_identity{}) return false;
    first_user_.reset();
    unmapped_ = number_of_unmapped_users();
    return true;
  }

  // Empty if the peer may control the process through the socket at that place.
  [[nodiscard]] std::string refusal(const ucred& peer, const std::string& place) const {
    const std::optional<uid_t> user = is_for_first_user_ ? first_user_ : sole_user();
    if (peer.uid != 0 && !user)
      return "only root may control this process, since it has more rights than its present user";
    if (peer.uid != 0 && peer.uid != user)
      return fmt::format("only root{} may control this process{}",
                         user != 0U ? fmt::format(" and user {}", user.value_or(0)) : "",
                         unmapped_ ? ", as its user namespace numbers them" : "");
    if (peer.uid != unmapped_ || is_closed_to_others(place, peer.uid)) return "";
    return fmt::format(
        "user {} cannot be told from the users that this process's user namespace does not map. Set "
        "COMPART_CONTROL_SOCKET to a path, whose owner the kernel checks, or run the process as another user",
        peer.uid);
  }

 private:
  static bool is_closed_to_others(const std::string& place, uid_t owner) {
    struct stat status {};
    return !place.starts_with('@') && lstat(place.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_uid == owner && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  }

  std::optional<uid_t> first_user_ = sole_user(), unmapped_ = number_of_unmapped_users();
  os::file_identity namespace_ = os::identity_of("/proc/self/ns/user");
  bool is_for_first_user_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
