#pragma once

#include <optional>

#include <compart/control/folder.hpp>
#include <compart/control/server_thread.hpp>
#include <compart/control/socket.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct control_setup {
  std::string socket;
  anchored_path folder, trusted_keys;
  admission users{};
  parent_link* parent = nullptr;  // in a worker
  bool is_inherited = false;      // from the parent, and not the worker's own

  [[nodiscard]] bool has_socket() const { return !same_name(socket, "off"); }
  // Whether there is anything that a worker would take over.
  [[nodiscard]] bool has_fixed_place() const { return !folder.empty() || (!socket.empty() && has_socket()); }
};

// The control server's thread. It uses no SAFE memory, so it may run where an application thread would be
// refused. In a worker it listens to the parent, and takes over the folder and the socket's place if the
// parent ends, as a daemon's does.
class control_service {
 public:
  explicit control_service(control_setup wanted)
      : setup{std::move(wanted)},
        commands_{{setup.trusted_keys, &worker_list::of_process(), setup.is_inherited}} {
    if (!open_alarm()) refuse("cannot start the control server: {}", last_error());
    if (setup.parent != nullptr) sockets_.emplace_back(commands_, *setup.parent);
    if (!setup.is_inherited) {
      if (setup.has_socket()) listen_at(setup.socket.empty() ? default_socket(getpid()) : setup.socket);
      if (!setup.folder.empty()) folder_.emplace(setup.folder, commands_);
    } else if (setup.socket.empty()) {
      go_on_without([&] { listen_at(default_socket(getpid())); });
    }
    thread_.start();
  }

  control_service(const control_service&) = delete;
  control_service& operator=(const control_service&) = delete;
  ~control_service() { pause(); }

  void pause() {
    {
      const os::locked lock{control_mutex};
      is_stopping_ = true;
      shutdown(alarm_[1].get(), SHUT_RDWR);
    }
    thread_.join();
  }

  [[nodiscard]] bool needs_pause(pause_reason why) const {
    return why == pause_reason::change_of_namespace || !thread_.has_callers_capabilities();
  }

  // With the caller's rights. Throws std::runtime_error.
  void resume(pause_reason why) {
    if (why == pause_reason::change_of_namespace && setup.users.follow_namespace() && setup.parent != nullptr)
      setup.parent->forget_parents_user();
    {
      const os::locked lock{control_mutex};
      is_stopping_ = false;
      open_alarm();
    }
    thread_.start();
  }

  // From now on the thread looks whether any other is left.
  void note_end_of_thread() {
    may_be_left_alone_ = true;
    send_all(alarm_[1].get(), "!");
  }

  // For the child of a fork, which has no such thread. All else may be half changed, so it is never
  // destroyed.
  void close_descriptors() {
    for (kept_descriptor* each : {&alarm_[0], &alarm_[1]}) *each = {};
    for (control_socket& each : sockets_) each.close_descriptors();
    if (folder_) folder_->close_events();
  }

  control_setup setup;

 private:
  // A name that another process has taken must not keep repairs from the other sockets.
  template <class Listen>
  void go_on_without(Listen listen) try {
    listen();
  } catch (const std::runtime_error& error) {
    if (std::exchange(last_complaint_, error.what()) != error.what())
      os::say("process {} {}.", getpid(), error.what());
  }

  // It also wakes the thread if the program closes every descriptor.
  bool open_alarm() {
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return false;
    for (const int end : {0, 1}) alarm_[end] = kept_descriptor{ends[end]};
    newest_alarm = alarm_[1].get();
    identity_of_alarm = os::identity_of(newest_alarm);
    return true;
  }

  // From a thread of the program's, which may outlive any service.
  static void wake() {
    const os::errno_keeper keeper;
    if (os::identity_of(newest_alarm) == identity_of_alarm)
      syscall(SYS_sendto, newest_alarm.load(), "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT, nullptr, 0);
  }

  void listen_at(const std::string& place) { sockets_.emplace_back(place, commands_, setup.users); }

  void run() {
    const shared_scope sharing;
    if (setup.parent != nullptr) setup.parent->begin_serving();
    while (!is_stopping_) {
      try {
        wait_and_serve();
      } catch (const std::exception& error) {
        os::say("the control server met an error, and goes on: {}", error.what());
        os::sleep_for(os::second);
      }
    }
    if (setup.parent != nullptr) setup.parent->end_serving();
  }

  // With nothing pending it sleeps until it is spoken to.
  void wait_and_serve() {
    constexpr int tick_milliseconds = 1'000;
    if (may_be_left_alone_) server_thread::exit_if_alone();
    restore_descriptors();
    // Before the look, so that an end in between is not missed.
    const int parent = awaits_parent_ ? handle_of_parent() : -1;
    if (awaits_parent_ && setup.parent->has_parent_ended()) return take_over();
    const bool keeps_history = commands_.catch_up(wake), is_on_trial = commands_.is_on_trial();
    // The folder's changes wait for the end of a trial.
    const bool watches_folder = folder_ && !is_on_trial;
    std::vector<pollfd> watched{{alarm_[0].get(), POLLIN, 0},
                                {watches_folder ? folder_->descriptor() : -1, POLLIN, 0},
                                {parent, POLLIN, 0}};
    bool needs_clock = repair_set::of_process().collect() || keeps_history || may_be_left_alone_ ||
                       (folder_ && folder_->needs_clock()) || watched[0].fd < 0 ||
                       (awaits_parent_ && watched[2].fd < 0);
    for (const control_socket& each : sockets_) {
      each.add_descriptors(watched);
      needs_clock |= each.needs_clock();
    }
    poll(watched.data(), watched.size(),
         is_on_trial   ? tick_milliseconds / 10
         : needs_clock ? tick_milliseconds
                       : -1);
    if (char wake = 0; watched[0].revents != 0) recv(alarm_[0].get(), &wake, 1, MSG_DONTWAIT);
    if (is_stopping_ || watched[0].revents != 0) return;
    if (watches_folder && (watched[1].revents != 0 || folder_->is_behind())) folder_->catch_up();
    for (control_socket& each : sockets_) each.catch_up();
  }

  [[nodiscard]] int handle_of_parent() const {
    const os::locked lock{control_mutex};
    return setup.parent->parent_handle();
  }

  void restore_descriptors() {
    if (alarm_[0].is_open() && alarm_[1].is_open() &&
        std::ranges::all_of(sockets_, &control_socket::is_listening))
      return;
    // A daemon that has closed all goes on to open its standard streams, and expects the lowest numbers.
    os::sleep_for(50 * os::millisecond);
    const os::locked lock{control_mutex};
    if (is_stopping_) return;
    open_alarm();
    for (control_socket& each : sockets_) go_on_without([&] { each.listen_again(); });
    if (folder_) folder_->open_events();
  }

  void take_over() {
    const os::locked lock{control_mutex};
    awaits_parent_ = false;
    setup.parent->close_handle();
    // A grandparent may still be ending. If it stays, or another worker is first, the place is theirs.
    for (int tries = 0; !setup.socket.empty() && setup.has_socket() && sockets_.size() == 1 && tries < 20;
         ++tries) {
      try {
        listen_at(setup.socket);
      } catch (const std::runtime_error&) {
        os::sleep_for(10 * os::millisecond);
      }
    }
    if (!setup.folder.empty()) folder_.emplace(setup.folder, commands_);
  }

  static inline constinit std::atomic<int> newest_alarm = -1;
  static inline constinit os::file_identity identity_of_alarm;
  control_commands commands_;
  kept_descriptor alarm_[2];
  std::list<control_socket> sockets_;
  std::optional<watched_folder> folder_;
  std::string last_complaint_;
  bool awaits_parent_ = setup.is_inherited && setup.has_fixed_place();
  std::atomic<bool> is_stopping_ = false, may_be_left_alone_ = false;
  server_thread thread_{[this] { run(); }};
};

}  // namespace compart::detail
#pragma GCC visibility pop
