#pragma once

#include <poll.h>

#include <list>

#include <compart/control/admission.hpp>
#include <compart/control/commands.hpp>
#include <compart/live/kept_descriptor.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// It never waits for one client, so a stalled one holds up nobody. It needs the control mutex to open or
// close.
class control_socket {
 public:
  // For operators.
  control_socket(std::string place, control_commands& commands, const admission& users)
      : place_{std::move(place)}, commands_{commands}, users_{&users} {
    listen_again();
  }

  // For a worker's parent.
  control_socket(control_commands& commands, parent_link& parent) : commands_{commands}, parent_{&parent} {
    listen_again();
  }

  control_socket(const control_socket&) = delete;
  control_socket& operator=(const control_socket&) = delete;
  ~control_socket() {
    if (!place_.starts_with('@')) unlink(place_.c_str());
  }

  [[nodiscard]] bool is_listening() const { return listener_.is_open(); }

  // In the child of a fork, which must not be able to speak for its parent.
  void close_descriptors() {
    listener_ = {};
    for (client& each : clients_) each.socket = {};
  }

  void listen_again() {
    if (is_listening()) return;
    if (parent_ != nullptr) place_ = parent_->new_socket();
    const socket_address address{place_};
    if (!place_.starts_with('@')) remove_if_stale(place_, address);
    kept_descriptor made{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!made.is_open() || fchmod(made.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(made.get(), address.get(), address.size) != 0 || listen(made.get(), SOMAXCONN) != 0) {
      refuse("cannot listen on {:?}: {}", place_, last_error());
    }
    if (parent_ == nullptr) fcntl(made.get(), F_SETFL, O_NONBLOCK | mark_of_control_socket);
    listener_ = std::move(made);
  }

  void add_descriptors(std::vector<pollfd>& watched) const {
    if (!is_resting_) watched.push_back({listener_.get(), POLLIN, 0});
    for (const client& each : clients_) watched.push_back({each.socket.get(), POLLIN, 0});
  }

  [[nodiscard]] bool needs_clock() const { return !clients_.empty() || is_resting_ || !is_listening(); }

  void catch_up() {
    admit();
    for (auto next = clients_.begin(); next != clients_.end();) {
      const auto each = next++;
      if (!advance(*each)) continue;
      const os::locked lock{control_mutex};
      clients_.erase(each);
    }
  }

 private:
  static constexpr std::size_t most_clients = 16;
  static constexpr os::nanoseconds patience = 5 * os::second;

  static constexpr const char* only_parent = "this worker listens only to its parent";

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

  [[nodiscard]] std::string refusal(const ucred& peer) const {
    if (parent_ == nullptr) return users_->refusal(peer, place_);
    return parent_->may_be_parent(peer) ? "" : only_parent;
  }

  void admit() {
    const os::locked lock{control_mutex};
    client added{kept_descriptor{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)},
                 {},
                 os::now() + patience};
    // Out of descriptors, the listener would stay ready and the thread would spin.
    is_resting_ = !added.socket.is_open() && errno != EAGAIN;
    if (!added.socket.is_open()) return;
    added.peer = peer_of(added.socket.get());
    if (const std::string reason = refusal(added.peer); !reason.empty()) {
      answer(added, "error", reason);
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
        if (parent_ != nullptr && !parent_->redeem(asking.reader.request)) refuse("{}", only_parent);
        return answer(asking, "result",
                      commands_.serve(std::move(asking.reader.request),
                                      {fmt::format("user {}, process {}", asking.peer.uid, asking.peer.pid),
                                       parent_ != nullptr}));
      }
      if (size == 0 || errno != EAGAIN) refuse("the request ended early");
      if (os::now() > asking.deadline) refuse("the request took more than 5 s to arrive");
      return false;
    } catch (const std::exception& error) {
      return answer(asking, "error", error.what());
    }
  }

  std::string place_;
  control_commands& commands_;
  const admission* users_ = nullptr;
  parent_link* parent_ = nullptr;
  kept_descriptor listener_;
  std::list<client> clients_;
  bool is_resting_ = false;
};

}  // namespace compart::detail
#pragma GCC visibility pop
