#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <nlohmann/json.hpp>

#include <compart/control/fields.hpp>
#include <compart/live/patch_file.hpp>
#include <compart/live/refusal.hpp>

// A request is one line of JSON, and then as many bytes of a file as its "size" says. The answer is one line
// of JSON with "result" or "error". The client sends the file itself, since the process may see other
// folders.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int protocol_version = 1;
inline constexpr std::size_t largest_request_line = std::size_t{16} << 10;

inline constexpr std::int64_t longest_deadline = std::int64_t{366} * 86'400'000;

inline std::string json_line(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

// A file's name up to the first dot.
inline std::string patch_name_of(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return std::string{path.substr(0, path.find('.'))};
}

inline void check_patch_name(const std::string& name) {
  const auto is_allowed = [](char each) {
    return each != '/' && each != '.' && (each < 0 || (each >= ' ' && each != '\x7F'));
  };
  const bool is_utf8 = nlohmann::json::parse(json_line(name)) == name;
  if (name.empty() || name.size() > 100 || !is_utf8 || !std::ranges::all_of(name, is_allowed)) {
    refuse("{:?} cannot name a patch: a name is 1 to 100 bytes of text with no dot or slash",
           name.substr(0, 120));
  }
}

// A name that starts with @ is in the abstract namespace, which needs no folder and leaves nothing behind.
inline std::string default_socket(pid_t process) { return fmt::format("@compart-{}", process); }

// A flag that means nothing to a socket. By it the command tells ours from a process's others, in /proc.
inline constexpr int mark_of_control_socket = O_APPEND;

struct socket_address {
  explicit socket_address(const std::string& place) {
    if (place.size() >= sizeof native.sun_path)
      refuse("the socket's path {:?} is longer than {} bytes", place, sizeof native.sun_path - 1);
    place.copy(native.sun_path, place.size());
    if (place.starts_with('@')) native.sun_path[0] = '\0';
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + place.size());
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&native); }

  sockaddr_un native{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size;
};

inline ucred peer_of(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = 0};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

// False with errno set on failure.
inline bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  }
  return true;
}

struct control_request {
  std::string command{}, name{}, signature{}, file{};
  // Of an upgrade or a hardening.
  std::string library{};
  std::vector<std::string> only{};
  std::int64_t deadline = -1;  // in milliseconds; negative for none
  bool selective = false;
  // Names a change that a process passes on to its workers, until it tells them to keep or undo it.
  std::uint64_t change = 0;
  std::string path{};       // of the file, for status
  bool is_alone = false;    // a status that waits for no worker
  std::int64_t window = 0;  // in milliseconds, for a parent that asks how many calls have failed lately
  // An earlier release would ignore these three, so with any of them the command has a prefix that it
  // refuses.
  bool is_dry_run = false, must_be_in_force = false;
  std::int64_t trial = 0;  // in milliseconds

  static constexpr std::string_view prefix = "conditional-";
  [[nodiscard]] bool has_conditions() const { return is_dry_run || must_be_in_force || trial != 0; }

  [[nodiscard]] std::string first_line() const {
    return json_line({{"version", protocol_version},
                      {"command", has_conditions() ? std::string{prefix} + command : command},
                      {"name", name},
                      {"signature", signature},
                      {"library", library},
                      {"only", only},
                      {"deadline", deadline},
                      {"selective", selective},
                      {"change", change},
                      {"path", path},
                      {"alone", is_alone},
                      {"window", window},
                      {"dry_run", is_dry_run},
                      {"require_in_force", must_be_in_force},
                      {"trial", trial},
                      {"size", file.size()}});
  }
};

class request_reader {
 public:
  // True once the request is whole.
  bool add(std::string_view bytes) {
    request.file += bytes;
    if (!has_line_) {
      const std::size_t end = request.file.find('\n');
      if (std::min(end, request.file.size()) > largest_request_line)
        refuse("the request's first line is longer than 16 KiB");
      if (end == std::string::npos) return false;
      parse_line(std::string_view{request.file}.substr(0, end));
      request.file.erase(0, end + 1);
    }
    if (request.file.size() > size_) refuse("the request is longer than it says");
    return request.file.size() == size_;
  }

  control_request request;

 private:
  void parse_line(std::string_view line) {
    try {
      const auto fields = parse_fields(line);
      if (fields.at("version").get<std::int64_t>() != protocol_version)
        refuse("the command and the process are from releases that cannot talk to each other");
      request.command = fields.at("command");
      request.name = fields.value("name", "");
      request.signature = fields.value("signature", "");
      request.library = fields.value("library", "");
      request.only = fields.value("only", request.only);
      request.deadline = std::min(fields.value("deadline", request.deadline), longest_deadline);
      request.selective = fields.value("selective", false);
      request.change = fields.value("change", request.change);
      request.path = fields.value("path", "");
      request.is_alone = fields.value("alone", false);
      request.window = std::clamp<std::int64_t>(fields.value("window", request.window), 0, longest_deadline);
      request.is_dry_run = fields.value("dry_run", false);
      request.must_be_in_force = fields.value("require_in_force", false);
      request.trial = std::clamp<std::int64_t>(fields.value("trial", request.trial), 0, longest_deadline);
      if (request.has_conditions() && request.command.starts_with(control_request::prefix))
        request.command.erase(0, control_request::prefix.size());
      size_ = fields.contains("size") ? fields.at("size").get<std::size_t>() : 0;
    } catch (const nlohmann::json::exception&) {
      refuse("that is not a request of the compart command");
    }
    if (size_ > largest_patch) refuse("the file is larger than the limit of 64 MiB");
    has_line_ = true;
  }

  bool has_line_ = false;
  std::size_t size_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
