#pragma once

#include "address_space.hpp"
#include "descriptors.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

class guest_thread;
struct switchboard;

// What all threads in one compartment share. It lasts until the last of the library's own has ended.
class enclosure {
 public:
  enclosure(const helper& owner, const helper_policy& rules)
      : library{owner.library}, policy{rules}, lifetime{owner.lifetime}, memory{key_for(library)} {}

  // No call goes on, and no thread. False if it had ended already.
  bool end(const breach* cause = nullptr);
  [[nodiscard]] breach cause_of_end() const;
  // True for the first to ask after an end that had a cause.
  bool claim_report() { return is_unreported_.exchange(false); }

  // For a violation in work that no call is waiting for. In `abort` mode it ends the process.
  void fail_outside_call(const char* work, const breach& found);

  void list(guest_thread& added);
  void unlist(guest_thread& ended);
  // Ends their waits for futexes: those of the calls that serve this board, or with none, all.
  void wake_threads(const switchboard* board = nullptr);

  const char* const library;
  const helper_policy& policy;
  const std::shared_ptr<lifetime_of_helper> lifetime;
  mutable address_space memory;
  descriptor_table descriptors{memory.mutex()};
  // In compart-sealed, once it has greeted.
  word serve = 0, caller = reinterpret_cast<word>(compart_sealed_call);
  // The kernel would take a later copy's locks for the same owner's.
  std::atomic<bool> has_locked_files = false;
  // Above any that the kernel gives.
  std::atomic<pid_t> last_thread_id = 1 << 22;

 private:
  call_vector<guest_thread*> threads_;
  breach cause_{violation_kind::crash, "its sealed copy was ended"};
  std::atomic<bool> is_unreported_ = false;
};

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
