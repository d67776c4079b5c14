#pragma once

#include <optional>

#include <compart/control/folder.hpp>
#include <compart/control/socket.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct control_setup {
  std::string socket, folder, trusted_keys;
  uid_t first_user = geteuid();
  pid_t parent = 0;  // in a worker
};

// The control server's thread. It uses no SAFE memory, so it may run where an application thread would be
// refused. In a worker it listens to the parent, and takes over the folder and the socket's place if the
// parent ends, as a daemon's does.
class control_service {
 public:
  explicit control_service(control_setup wanted) : setup{std::move(wanted)}, commands{setup.trusted_keys} {
    if (!open_alarm()) refuse("cannot start the control server: {}", last_error());
    if (setup.parent != 0) {
      listen_at(default_socket(getpid()), setup.socket.empty());
      watch_parent();
    } else {
      if (has_socket()) listen_at(setup.socket.empty() ? default_socket(getpid()) : setup.socket, true);
      if (!setup.folder.empty()) folder_.emplace(setup.folder, commands);
    }
    start_thread();
  }

  control_service(const control_service&) = delete;
  control_service& operator=(const control_service&) = delete;
  ~control_service() {
    {
      const os::locked lock{descriptors_mutex};
      is_stopping_ = true;
      shutdown(alarm_[1].get(), SHUT_RDWR);
    }
    pthread_join(thread_, nullptr);
    count_library_thread(-1);
  }

  // For the child of a fork, which has no such thread. All else may be half changed, so it is never
  // destroyed.
  void close_descriptors() {
    for (kept_descriptor* each : {&alarm_[0], &alarm_[1], &parent_}) *each = {};
    for (control_socket& each : sockets_) each.close_listener();
    if (folder_) folder_->close_events();
  }

  const control_setup setup;
  control_commands commands;
  static inline constinit ordered_mutex descriptors_mutex{lock_rank::control};  // held across a fork

 private:
  [[nodiscard]] bool has_socket() const { return !same_name(setup.socket, "off"); }

  // It also wakes the thread if the program closes every descriptor.
  bool open_alarm() {
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return false;
    for (const int end : {0, 1}) alarm_[end] = kept_descriptor{ends[end]};
    return true;
  }

  void listen_at(const std::string& place, bool serves_operators) {
    sockets_.emplace_back(place, commands, socket_access{setup.first_user, setup.parent, serves_operators});
  }

  // Without pidfd_open the thread looks once a second.
  void watch_parent() {
    awaits_parent_ = !setup.folder.empty() || (!setup.socket.empty() && has_socket());
    if (awaits_parent_) parent_ = kept_descriptor{static_cast<int>(syscall(SYS_pidfd_open, setup.parent, 0))};
  }

  void start_thread() {
    // The application's signals are for its own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    errno = find_pthread_create()(
        &thread_, nullptr,
        [](void* self) -> void* {
          static_cast<control_service*>(self)->run();
          return nullptr;
        },
        this);
    const bool started = errno == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (!started) refuse("cannot start the control server's thread: {}", last_error());
    count_library_thread(1);
  }

  void run() {
    const shared_scope sharing;
    this_thread().serves_control = true;
    pthread_setname_np(pthread_self(), "compart-control");
    while (!is_stopping_) {
      try {
        wait_and_serve();
      } catch (const std::exception& error) {
        os::say("the control server met an error, and goes on: {}", error.what());
        os::sleep_for(os::second);
      }
    }
  }

  // With nothing pending it sleeps until it is spoken to.
  void wait_and_serve() {
    constexpr int tick_milliseconds = 1'000;
    restore_descriptors();
    if (awaits_parent_ && getppid() != setup.parent) take_over();
    std::vector<pollfd> watched{{alarm_[0].get(), POLLIN, 0},
                                {folder_ ? folder_->descriptor() : -1, POLLIN, 0},
                                {parent_.get(), POLLIN, 0}};
    const bool folder_is_lost = folder_ && folder_->is_lost();
    bool needs_clock = repair_set::of_process().collect() || folder_is_lost || watched[0].fd < 0 ||
                       (awaits_parent_ && watched[2].fd < 0);
    for (const control_socket& each : sockets_) {
      each.add_descriptors(watched);
      needs_clock |= each.needs_clock();
    }
    poll(watched.data(), watched.size(), needs_clock ? tick_milliseconds : -1);
    if (is_stopping_ || watched[0].revents != 0) return;
    if (folder_ && (watched[1].revents != 0 || folder_is_lost)) folder_->catch_up();
    for (control_socket& each : sockets_) each.catch_up();
  }

  void restore_descriptors() {
    if (alarm_[0].is_open() && alarm_[1].is_open() &&
        std::ranges::all_of(sockets_, &control_socket::is_listening))
      return;
    // A daemon that has closed all goes on to open its standard streams, and expects the lowest numbers.
    os::sleep_for(50 * os::millisecond);
    const os::locked lock{descriptors_mutex};
    if (is_stopping_) return;
    open_alarm();
    if (awaits_parent_) watch_parent();
    for (control_socket& each : sockets_) each.listen_again();
    if (folder_) folder_->open_events();
  }

  void take_over() {
    const os::locked lock{descriptors_mutex};
    awaits_parent_ = false;
    parent_ = {};
    // A grandparent may still be ending. If it stays, or another worker is first, the place is theirs.
    for (int tries = 0; !setup.socket.empty() && has_socket() && sockets_.size() == 1 && tries < 20;
         ++tries) {
      try {
        listen_at(setup.socket, true);
      } catch (const std::runtime_error&) {
        os::sleep_for(10 * os::millisecond);
      }
    }
    if (!setup.folder.empty()) folder_.emplace(setup.folder, commands);
  }

  kept_descriptor alarm_[2], parent_;
  std::list<control_socket> sockets_;
  std::optional<watched_folder> folder_;
  bool awaits_parent_ = false;
  std::atomic<bool> is_stopping_ = false;
  pthread_t thread_{};
};

}  // namespace compart::detail
#pragma GCC visibility pop
