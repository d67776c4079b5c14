#pragma once

#include <optional>

#include <compart/control/protocol.hpp>

// The asking side, for the compart command and for a process that passes a change on to its workers.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Not open if nobody listens there.
inline owned_descriptor connect_to_server(const std::string& place, pid_t process, time_t patience_seconds) {
  const socket_address address{place};
  owned_descriptor link{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval patience{.tv_sec = patience_seconds, .tv_usec = 0};
  for (const int way : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(link.get(), SOL_SOCKET, way, &patience, sizeof patience);
  if (connect(link.get(), address.get(), address.size) != 0) {
    if (errno != ECONNREFUSED && errno != ENOENT) refuse("cannot reach {:?}: {}", place, last_error());
    return owned_descriptor{};
  }
  // Anyone can take a name in the abstract namespace.
  if (const pid_t owner = peer_of(link.get()).pid; owner != process)
    refuse("{:?} belongs to process {}, not {}", place, owner, process);
  return link;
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
    if (size <= 0) break;
    text.append(chunk, static_cast<std::size_t>(size));
  }
  const auto answer = nlohmann::json::parse(text, nullptr, false);
  if (answer.contains("error")) refuse("{}", answer["error"].get<std::string>());
  if (!answer.contains("result")) return std::nullopt;
  return std::make_optional(answer["result"]);
}

}  // namespace compart::detail
#pragma GCC visibility pop
