#pragma once

#include <sys/eventfd.h>

#include <optional>

#include <compart/control/folder.hpp>
#include <compart/control/socket.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The control server's thread. It uses no SAFE memory, so it may run where an application thread would be
// refused.
class control_service {
 public:
  control_service(const std::string& socket, const std::string& folder, const std::string& trusted_keys)
      : commands_{trusted_keys} {
    if (!folder.empty() && trusted_keys.empty()) {
      refuse(
          "a watched folder needs trusted keys, or anyone who can write there could run code. Set "
          "COMPART_TRUSTED_KEYS");
    }
    if (!stop_.is_open()) refuse("cannot start the control server: {}", last_error());
    if (!same_name(socket, "off"))
      socket_.emplace(socket.empty() ? default_socket(getpid()) : socket, commands_);
    if (!folder.empty()) folder_.emplace(folder, commands_);
    start_thread();
  }

  control_service(const control_service&) = delete;
  control_service& operator=(const control_service&) = delete;
  ~control_service() {
    eventfd_write(stop_.get(), 1);
    pthread_join(thread_, nullptr);
    count_library_thread(-1);
  }

  // The child of a fork has no such thread, and must leave its parent's socket alone.
  [[nodiscard]] bool is_of_this_process() const { return owner_ == getpid(); }

 private:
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
    pthread_setname_np(thread_, "compart-control");
  }

  void run() {
    const shared_scope sharing;
    this_thread().serves_control = true;
    for (bool running = true; running;) {
      try {
        running = wait_and_serve();
      } catch (const std::exception& error) {
        os::say("the control server met an error, and goes on: {}", error.what());
        os::sleep_for(os::second);
      }
    }
  }

  // With nothing pending it sleeps until it is spoken to.
  bool wait_and_serve() {
    constexpr int tick_milliseconds = 1'000;
    std::vector<pollfd> watched{{stop_.get(), POLLIN, 0}, {folder_ ? folder_->descriptor() : -1, POLLIN, 0}};
    if (socket_) socket_->add_descriptors(watched);
    const bool folder_is_lost = folder_ && folder_->is_lost();
    const bool needs_clock =
        repair_set::of_process().collect() || folder_is_lost || (socket_ && socket_->needs_clock());
    poll(watched.data(), watched.size(), needs_clock ? tick_milliseconds : -1);
    if (watched[0].revents != 0) return false;
    if (folder_ && (watched[1].revents != 0 || folder_is_lost)) folder_->catch_up();
    if (socket_) socket_->catch_up();
    return true;
  }

  control_commands commands_;
  owned_descriptor stop_{eventfd(0, EFD_CLOEXEC)};
  std::optional<control_socket> socket_;
  std::optional<watched_folder> folder_;
  pid_t owner_ = getpid();
  pthread_t thread_{};
};

inline std::string control_setting(const char* variable, const std::string& in_code, bool firm) {
  const char* text = secure_getenv(variable);
  const std::string_view from_environment = trimmed(text != nullptr ? text : "");
  if (from_environment.empty() || from_environment == in_code) return in_code;
  if (firm) refuse("{} is set, and this program forbids that. Unset the variable", variable);
  return std::string{from_environment};
}

}  // namespace compart::detail
#pragma GCC visibility pop
