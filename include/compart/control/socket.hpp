#pragma once

#include <poll.h>

#include <list>

#include <compart/control/commands.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Serves the process's own user and root. It never waits for one client, so a stalled one holds up nobody.
class control_socket {
 public:
  control_socket(const std::string& place, const control_commands& commands)
      : commands_{commands}, listener_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)} {
    const socket_address address{place};
    if (!place.starts_with('@')) remove_if_stale(place, address);
    if (!listener_.is_open() || fchmod(listener_.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(listener_.get(), address.get(), address.size) != 0 || listen(listener_.get(), SOMAXCONN) != 0) {
      refuse("cannot listen on {:?}: {}", place, last_error());
    }
    if (!place.starts_with('@')) file_ = std::filesystem::absolute(place);
  }

  control_socket(const control_socket&) = delete;
  control_socket& operator=(const control_socket&) = delete;
  ~control_socket() {
    if (!file_.empty()) unlink(file_.c_str());
  }

  void add_descriptors(std::vector<pollfd>& watched) const {
    if (!is_resting_) watched.push_back({listener_.get(), POLLIN, 0});
    for (const client& each : clients_) watched.push_back({each.socket.get(), POLLIN, 0});
  }

  [[nodiscard]] bool needs_clock() const { return !clients_.empty() || is_resting_; }

  void catch_up() {
    admit();
    clients_.remove_if([&](client& each) { return advance(each); });
  }

 private:
  static constexpr std::size_t most_clients = 16;
  static constexpr os::nanoseconds patience = 5 * os::second;

  struct client {
    owned_descriptor socket;
    ucred peer;
    os::nanoseconds deadline;
    request_reader reader{};
  };

  // Left by a process that was killed.
  static void remove_if_stale(const std::string& place, const socket_address& address) {
    const owned_descriptor probe{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    std::error_code error;
    if (std::filesystem::is_socket(place, error) && connect(probe.get(), address.get(), address.size) != 0 &&
        errno == ECONNREFUSED)
      unlink(place.c_str());
  }

  static bool answer(const client& asking, const char* key, const nlohmann::json& value) {
    send_all(asking.socket.get(), json_line({{key, value}}));
    return true;
  }

  void admit() {
    client added{owned_descriptor{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)},
                 {},
                 os::now() + patience};
    // Out of descriptors, the listener would stay ready and the thread would spin.
    is_resting_ = !added.socket.is_open() && errno != EAGAIN;
    if (!added.socket.is_open()) return;
    added.peer = peer_of(added.socket.get());
    if (added.peer.uid != 0 && added.peer.uid != geteuid()) {
      answer(added, "error", fmt::format("only root and user {} may control this process", geteuid()));
      return;
    }
    if (clients_.size() == most_clients) {
      answer(clients_.front(), "error", "too many clients are connected");
      clients_.pop_front();
    }
    clients_.push_back(std::move(added));
  }

  // True once the client has had its answer.
  bool advance(client& asking) const {
    try {
      char chunk[16 << 10];
      ssize_t size = 0;
      while ((size = recv(asking.socket.get(), chunk, sizeof chunk, 0)) > 0) {
        if (!asking.reader.add({chunk, static_cast<std::size_t>(size)})) continue;
        return answer(asking, "result",
                      commands_.serve(std::move(asking.reader.request),
                                      fmt::format("user {}, process {}", asking.peer.uid, asking.peer.pid)));
      }
      if (size == 0 || errno != EAGAIN) refuse("the request ended early");
      if (os::now() > asking.deadline) refuse("the request took more than 5 s to arrive");
      return false;
    } catch (const std::exception& error) {
      return answer(asking, "error", error.what());
    }
  }

  const control_commands& commands_;
  owned_descriptor listener_;
  std::string file_;
  std::list<client> clients_;
  bool is_resting_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
