#pragma once

#include <compart/control/service.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Keeps a control service running in a process, and in each child that it forks.
class control_host {
 public:
  explicit control_host(control_setup setup, bool serves_workers = true)
      : serves_workers_{serves_workers && !os::has_thread_sanitizer()} {
    if (!setup.folder.empty() && setup.trusted_keys.empty()) {
      refuse(
          "a watched folder needs trusted keys, or anyone who can write there could run code. Set "
          "COMPART_TRUSTED_KEYS");
    }
    if (!setup.trusted_keys.empty()) read_keys(setup.trusted_keys, public_key_word);
    // A daemon changes its folder.
    for (std::string* path : {&setup.folder, &setup.trusted_keys, &setup.socket}) {
      const bool is_name = path == &setup.socket && (path->starts_with('@') || same_name(*path, "off"));
      if (!path->empty() && !is_name) *path = std::filesystem::absolute(*path);
    }
    prepare_for_forks();
    // A worker's own server takes the place of the one that it was born with.
    if (born_with != nullptr) std::exchange(born_with, nullptr)->stop();
    auto started = std::make_unique<control_service>(std::move(setup));
    const os::locked lock{control_service::descriptors_mutex};
    service_ = std::move(started);
    all().push_back(this);
  }

  control_host(const control_host&) = delete;
  control_host& operator=(const control_host&) = delete;
  ~control_host() {
    if (born_with == this) born_with = nullptr;
    // After vfork or a raw clone, no handler has run.
    owner_ == getpid() ? stop() : abandon();
  }

 private:
  static std::list<control_host*>& all() {
    static auto& hosts = *new std::list<control_host*>;
    return hosts;
  }

  void stop() {
    {
      const os::locked lock{control_service::descriptors_mutex};
      all().remove(this);
    }
    service_.reset();
  }

  // A list keeps it, so that a leak checker stays quiet.
  void abandon() {
    static auto& abandoned = *new std::list<std::unique_ptr<control_service>>;
    abandoned.push_back(std::move(service_));
  }

  void restart_in_child() {
    control_setup setup = service_->setup;
    setup.parent = std::exchange(owner_, getpid());
    service_->close_descriptors();
    abandon();
    if (!serves_workers_ || born_with != nullptr) return;
    try {
      service_ = std::make_unique<control_service>(std::move(setup));
      born_with = this;
    } catch (const std::runtime_error& error) {
      os::say("worker {} cannot be reached by repairs: {}.", getpid(), error.what());
    }
  }

  static void after_fork_in_child() {
    const os::errno_keeper keeper;
    const shared_scope sharing;
    born_with = nullptr;
    for (control_host* each : all()) each->restart_in_child();
    all().remove_if([](const control_host* each) { return each->service_ == nullptr; });
    control_service::descriptors_mutex.unlock();
  }

  static void prepare_for_forks() {
    repair_set::of_process();
    os::module_containing(&compart_module).pin();
    static constexpr fork_steps steps{lock_rank::control,
                                      [] {
                                        control_service::descriptors_mutex.lock();
                                        for (control_host* each : all()) {
                                          if (each->serves_workers_)
                                            each->service_->commands.workers.note_fork();
                                        }
                                      },
                                      [] { control_service::descriptors_mutex.unlock(); },
                                      after_fork_in_child};
    [[maybe_unused]] static const bool is_added = (process().forks->add(steps), true);
  }

  static inline control_host* born_with = nullptr;
  std::unique_ptr<control_service> service_;
  pid_t owner_ = getpid();
  bool serves_workers_;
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
