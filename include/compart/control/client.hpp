#pragma once

#include <functional>
#include <optional>

#include <compart/control/protocol.hpp>

// The asking side, for the compart command and for a process that passes a change on to its workers.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// It makes only system calls. Negative with errno set on failure.
inline int connect_socket(const socket_address& address, time_t patience_seconds) {
  owned_descriptor link{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval patience{.tv_sec = patience_seconds, .tv_usec = 0};
  for (const int way : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(link.get(), SOL_SOCKET, way, &patience, sizeof patience);
  const int names_sender = 1;
  setsockopt(link.get(), SOL_SOCKET, SO_PASSCRED, &names_sender, sizeof names_sender);
  return connect(link.get(), address.get(), address.size) == 0 ? link.release() : -1;
}

// Of what that has returned. Not open if nobody listens there.
inline owned_descriptor checked_link(int link, const std::string& place) {
  const int error = errno;
  if (link < 0 && error != ECONNREFUSED && error != ENOENT)
    throw std::system_error{error, std::generic_category(), fmt::format("cannot reach {:?}", place)};
  return owned_descriptor{link};
}

inline owned_descriptor connect_to(const std::string& place, time_t patience_seconds) {
  return checked_link(connect_socket(socket_address{place}, patience_seconds), place);
}

// Sends an empty request, and returns the process that answers it, if one does.
inline std::optional<pid_t> who_answers(const owned_descriptor& link) {
  shutdown(link.get(), SHUT_WR);
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
  if (TEMP_FAILURE_RETRY(recvmsg(link.get(), &header, 0)) != 1 || CMSG_FIRSTHDR(&header) == nullptr)
    return std::nullopt;
  ucred sender{};
  std::memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof sender);
  return sender.pid;
}

struct socket_of_another : std::runtime_error {
  using runtime_error::runtime_error;
};

// Anyone can take a name in the abstract namespace. Not open if nobody listens there.
inline owned_descriptor connect_to_server(const std::string& place, pid_t process,
                                          const std::function<owned_descriptor()>& connect) {
  const auto require_process = [&](pid_t owner) {
    if (owner == process) return;
    throw socket_of_another{
        owner == 0
            ? fmt::format("{:?} belongs to a process outside this PID namespace, not to {}", place, process)
            : fmt::format("{:?} belongs to process {}, not {}", place, owner, process)};
  };
  const auto connect_checked = [&] {
    owned_descriptor link = connect();
    if (link.is_open()) require_process(peer_of(link.get()).pid);
    return link;
  };
  // A socket keeps the number of the process that made it, which may have ended and left it to another.
  if (const owned_descriptor probe = connect_checked(); probe.is_open()) {
    const std::optional<pid_t> living = who_answers(probe);
    if (!living) refuse("process {} did not answer. It may be stopped, or have ended", process);
    require_process(*living);
  }
  return connect_checked();
}

// Throws the server's refusal. Returns nothing if it does not answer.
inline std::optional<nlohmann::json> exchange(const owned_descriptor& link, const control_request& asked) {
  // If this fails, the answer may say why.
  const bool is_sent = send_all(link.get(), asked.first_line()) && send_all(link.get(), asked.file);
  if (!is_sent && errno == EAGAIN) return std::nullopt;
  std::string text;
  char chunk[4096];
  while (!text.ends_with('\n')) {
    const ssize_t size = recv(link.get(), chunk, sizeof chunk, 0);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0 || text.size() > largest_patch) break;
    text.append(chunk, static_cast<std::size_t>(size));
  }
  const auto answer = nlohmann::json::parse(text, nullptr, false);
  if (answer.contains("error")) refuse("{}", answer["error"].get<std::string>());
  if (!answer.contains("result")) return std::nullopt;
  return std::make_optional(answer["result"]);
}

}  // namespace compart::detail
#pragma GCC visibility pop
