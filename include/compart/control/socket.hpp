#pragma once

#include <poll.h>

#include <list>

#include <compart/control/commands.hpp>
#include <compart/live/kept_descriptor.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A worker often has another user than its parent, whose other processes must not gain by it what the kernel
// denies them.
struct socket_access {
  uid_t first_user;
  pid_t parent;  // zero unless this is a worker
  bool serves_operators;

  [[nodiscard]] uid_t user() const { return parent != 0 ? first_user : geteuid(); }
  [[nodiscard]] bool is_parent(const ucred& peer) const {
    return peer.pid == parent && parent == getppid() &&
           (peer.uid == 0 || peer.uid == first_user || peer.uid == geteuid());
  }
  [[nodiscard]] bool admits(const ucred& peer) const {
    return is_parent(peer) || (serves_operators && (peer.uid == 0 || peer.uid == user()));
  }
};

// It never waits for one client, so a stalled one holds up nobody.
class control_socket {
 public:
  control_socket(std::string place, const control_commands& commands, socket_access access)
      : place_{std::move(place)}, commands_{commands}, access_{access} {
    listen_again();
  }

  control_socket(const control_socket&) = delete;
  control_socket& operator=(const control_socket&) = delete;
  ~control_socket() {
    if (!place_.starts_with('@')) unlink(place_.c_str());
  }

  [[nodiscard]] bool is_listening() const { return listener_.is_open(); }
  void close_listener() { listener_ = {}; }

  void listen_again() {
    if (is_listening()) return;
    const socket_address address{place_};
    if (!place_.starts_with('@')) remove_if_stale(place_, address);
    kept_descriptor made{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!made.is_open() || fchmod(made.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(made.get(), address.get(), address.size) != 0 || listen(made.get(), SOMAXCONN) != 0) {
      refuse("cannot listen on {:?}: {}", place_, last_error());
    }
    listener_ = std::move(made);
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
    kept_descriptor socket;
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
    client added{kept_descriptor{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)},
                 {},
                 os::now() + patience};
    // Out of descriptors, the listener would stay ready and the thread would spin.
    is_resting_ = !added.socket.is_open() && errno != EAGAIN;
    if (!added.socket.is_open()) return;
    added.peer = peer_of(added.socket.get());
    if (!access_.admits(added.peer)) {
      answer(added, "error",
             access_.serves_operators
                 ? fmt::format("only root and user {} may control this process", access_.user())
                 : "this worker listens only to its parent");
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
                                      {fmt::format("user {}, process {}", asking.peer.uid, asking.peer.pid),
                                       access_.is_parent(asking.peer)}));
      }
      if (size == 0 || errno != EAGAIN) refuse("the request ended early");
      if (os::now() > asking.deadline) refuse("the request took more than 5 s to arrive");
      return false;
    } catch (const std::exception& error) {
      return answer(asking, "error", error.what());
    }
  }

  std::string place_;
  const control_commands& commands_;
  socket_access access_;
  kept_descriptor listener_;
  std::list<client> clients_;
  bool is_resting_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
