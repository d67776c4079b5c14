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
    if (!setup.trusted_keys.empty()) read_keys(setup.trusted_keys.get(), public_key_word);
    // A daemon changes its folder.
    if (!setup.socket.empty() && !setup.socket.starts_with('@') && setup.has_socket())
      setup.socket = std::filesystem::absolute(setup.socket);
    prepare_for_forks();
    // A worker's own server takes the place of the one that it was born with.
    if (born_with != nullptr) std::exchange(born_with, nullptr)->stop();
    if (parent != nullptr && parent->is_of_this_process() &&
        std::ranges::none_of(
            all(), [](const control_host* each) { return each->service_->setup.parent != nullptr; }))
      setup.parent = parent;
    const os::locked unpaused{pause_mutex};
    auto started = std::make_unique<control_service>(std::move(setup));
    const os::locked lock{control_mutex};
    service_ = std::move(started);
    all().push_back(this);
    watch_this_thread();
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
      const os::locked unpaused{pause_mutex};
      const os::locked lock{control_mutex};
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
    owner_ = getpid();
    service_->close_descriptors();
    abandon();
    if (!serves_workers_ || born_with != nullptr) return;
    setup.parent = parent;
    setup.is_inherited = true;
    setup.users.keep_to_first_user();
    try {
      if (parent == nullptr) refuse("its parent had no memory to share with it");
      service_ = std::make_unique<control_service>(std::move(setup));
      born_with = this;
    } catch (const std::runtime_error& error) {
      os::say("worker {} cannot be reached by repairs: {}.", getpid(), error.what());
    }
  }

  // What the child of a fork inherits.
  struct bequest {
    lineage_page* page;
    pid_t parent;
    kept_descriptor parent_handle;
  };

  static bequest& of_this_fork() {
    static auto& prepared = *new bequest{};
    return prepared;
  }

  static void before_fork() {
    const shared_scope sharing;
    control_mutex.lock();
    const auto first = std::ranges::find_if(all(), &control_host::serves_workers_);
    if (first == all().end()) return;
    const bool has_heir = (*first)->service_->setup.has_fixed_place();
    of_this_fork() = {
        worker_list::of_process().add(), getpid(),
        kept_descriptor{has_heir ? static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)) : -1}};
  }

  static void after_fork_in_parent() {
    if (const bequest given = std::exchange(of_this_fork(), {}); given.page != nullptr)
      os::advise({address_of(given.page), arch::page_size}, MADV_DONTFORK);
    control_mutex.unlock();
  }

  static void after_fork_in_child() {
    const shared_scope sharing;
    worker_list::of_process().abandon();
    bequest given = std::exchange(of_this_fork(), {});
    delete std::exchange(parent, nullptr);
    if (given.page != nullptr)
      parent = new parent_link{*given.page, given.parent, std::move(given.parent_handle)};
    born_with = nullptr;
    process_totals::of_process().leave_earlier_calls_to_parent();
    new (&pause_mutex) ordered_mutex{lock_rank::control_pause};
    watch_this_thread();
    for (control_host* each : all()) each->restart_in_child();
    all().remove_if([](const control_host* each) { return each->service_ == nullptr; });
    control_mutex.unlock();
  }

  static std::list<control_host*> present_hosts() {
    const os::locked lock{control_mutex};
    return all();
  }

  static bool pause_all(pause_reason why) {
    const shared_scope sharing;
    pause_mutex.lock();
    const std::list<control_host*> hosts = present_hosts();
    if (std::ranges::none_of(hosts, [&](const control_host* each) {
          // A child of vfork has no such thread.
          return each->owner_ == getpid() && each->service_->needs_pause(why);
        })) {
      pause_mutex.unlock();
      return false;
    }
    for (control_host* each : hosts) each->service_->pause();
    return true;
  }

  static void resume_all(pause_reason why) {
    const shared_scope sharing;
    for (control_host* each : present_hosts()) {
      try {
        each->service_->resume(why);
      } catch (const std::runtime_error& error) {
        os::say("process {} can no longer be reached by repairs, though its children can: {}.", getpid(),
                error.what());
      }
    }
    pause_mutex.unlock();
  }

  // No program is left without threads before this one has ended.
  static void watch_this_thread() {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      pthread_key_create(&made, [](void*) {
        const os::locked lock{control_mutex};
        for (control_host* each : all()) each->service_->note_end_of_thread();
      });
      return made;
    }();
    pthread_setspecific(key, &key);
  }

  static void note_exit(bool is_orderly) {
    if (parent == nullptr || !parent->is_of_this_process()) return;
    if (is_orderly) parent->note_orderly_exit();
    // From any of those places, this thread may hold a lock that counting needs.
    const thread_slot& thread = this_thread();
    if (!thread.in_handler && !thread.dying && thread.held_locks == 0 && !thread.serves_control &&
        !inside_library())
      process_totals::of_process().add_last_calls();
  }

  static void note_orderly_exit() { note_exit(true); }

  static void prepare_for_forks() {
    repair_set::of_process();
    worker_list::of_process();
    process_totals::of_process();
    of_this_fork();
    os::module_containing(&compart_module).pin();
    const key_opened open;
    if (library_registry& registry = *process().libraries; registry.pause_control == nullptr) {
      registry.resume_control = resume_all;
      registry.note_exit = note_exit;
      registry.pause_control = pause_all;
    }
    [[maybe_unused]] static const bool is_added =
        (process().forks->add({lock_rank::control, before_fork, after_fork_in_parent, after_fork_in_child}),
         std::atexit(note_orderly_exit) == 0 && std::at_quick_exit(note_orderly_exit) == 0);
  }

  static inline constinit ordered_mutex pause_mutex{lock_rank::control_pause};
  static inline control_host* born_with = nullptr;
  static inline parent_link* parent = nullptr;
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
