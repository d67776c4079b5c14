// The compartments of the whole process: their start, its forks and its exit.

#include <compart/fault/signal_chain.hpp>
#include <compart/lock/self_test.hpp>

#include "boot.hpp"
#include "helper/conversation.hpp"
#include "helper/program.hpp"
#include "sealed.hpp"
#include "sealed_copy.hpp"

namespace compart::detail::remote::sealed {
namespace {

struct all_copies {
  // Weak, so that a copy's end takes no lock.
  std::vector<std::weak_ptr<helper>> listed;
  std::vector<std::shared_ptr<sealed_copy>> forking;

  [[nodiscard]] std::vector<std::shared_ptr<sealed_copy>> living() const {
    std::vector<std::shared_ptr<sealed_copy>> found;
    for (const std::weak_ptr<helper>& each : listed) {
      if (std::shared_ptr<helper> copy = each.lock())
        found.push_back(std::static_pointer_cast<sealed_copy>(copy));
    }
    return found;
  }
};

// Null until the back end has started. Never destroyed.
std::atomic<all_copies*> copies;
constexpr auto copies_mutex = sole_mutex<lock_rank::sealed_copies>;

std::vector<std::shared_ptr<sealed_copy>> living_copies() {
  const os::locked lock{copies_mutex()};
  return copies.load()->living();
}

template <bool IsChild>
void end_forks() {
  if (IsChild) forget_other_crossings();
  for (const auto& each : std::exchange(copies.load()->forking, {})) each->end_fork(IsChild);
  copies_mutex().unlock();
}

template <void (ordered_mutex::*Action)()>
void with_each_memory() {
  for (const auto& each : copies.load()->forking) (each->place->memory.mutex().*Action)();
}

void follow_forks_of_process() {
  const auto begin = [] {
    copies_mutex().lock();
    copies.load()->forking = copies.load()->living();
    for (const auto& each : copies.load()->forking) each->begin_fork();
  };
  process().forks->add({lock_rank::shared_region, with_each_memory<&ordered_mutex::lock>,
                        with_each_memory<&ordered_mutex::unlock>, with_each_memory<&ordered_mutex::unlock>});
  process().forks->add({lock_rank::sealed_copies, begin, end_forks<false>, end_forks<true>});
}

// When a plain library's would run: its destructors, and the flushing of its own streams.
[[gnu::destructor]] void run_exit_handlers() {
  if (copies == nullptr || this_thread().in_handler) return;
  const key_opened open;
  for (const auto& each : living_copies()) {
    try {
      const handlers_postponed whole;
      if (each->takes_new_handles()) conversation{each, os::never}.ask_for(wire::service::run_exit_handlers);
    } catch (const breach& found) {
      each->place->fail_outside_call("its exit handlers", found);
    } catch (const unsupported&) {  // NOLINT(bugprone-empty-catch): this thread cannot enter
    }
  }
}

// To anything but the default, or none.
bool is_time_limit_set() {
  const option setting = options{settings{}}.time_limit;
  const auto is_in_force = [&](std::string_view text) {
    return parse_limit(setting, text).value == process().helper_milliseconds;
  };
  return !is_in_force(default_time_limit) && !is_in_force("none");
}

std::string start_back_end() try {
  if (!handles_faults())
    return "a program that started with no protection has no signal handlers of compart's";
  if (os::line reason; process().first_sealing_key < 0) {
    const int key = allocate_sealing_key(reason);
    if (key < 0) return reason.c_str();
    pkey_free(key);
  }
  if (is_time_limit_set())
    os::say(
        "COMPART_TIME_LIMIT does not apply to sealed libraries. Only the process back end stops one that "
        "hangs.");
  prepare_threads(address_space::choose_window());
  find_boot_files();
  take_signals_first();
  copies = new all_copies;
  follow_forks_of_process();
  return "";
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace

std::string prepare_process() {
  static const auto& failure = *new std::string{start_back_end()};
  return failure;
}

std::shared_ptr<helper> start_copy(const char* library, const helper_policy& policy) try {
  return start_helper_as<sealed_copy>(library, policy);
} catch (const unsupported& error) {
  refuse("{}", error.why);
}

void end_guests_of_this_thread() {
  const key_opened open;
  const handlers_postponed whole;
  for (const auto& each : living_copies()) each->end_own_threads();
  program::drop_unused_helpers();
}

void list_copy(const std::shared_ptr<helper>& greeted) {
  const os::locked lock{copies_mutex()};
  std::erase_if(copies.load()->listed, [](const std::weak_ptr<helper>& each) { return each.expired(); });
  copies.load()->listed.push_back(greeted);
}

}  // namespace compart::detail::remote::sealed
