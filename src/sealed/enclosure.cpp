#include "enclosure.hpp"

#include <compart/start/configure.hpp>

#include "guest_thread.hpp"
#include "helper/reports.hpp"

namespace compart::detail::remote::sealed {

bool enclosure::end(const breach* cause) {
  const os::errno_keeper keeper;
  {
    const os::locked lock{memory.mutex()};
    if (lifetime->is_over) return false;
    if (cause != nullptr) cause_ = *cause;
    is_unreported_ = cause != nullptr;
    lifetime->is_over = true;
  }
  descriptors.close_all();
  wake_threads();
  return true;
}

breach enclosure::cause_of_end() const {
  const os::locked lock{memory.mutex()};
  breach found = cause_;
  found.is_bystander = found.is_sealed = true;
  return found;
}

void enclosure::fail_outside_call(const char* work, const breach& found) {
  end(&found);
  if (claim_report()) {
    report(innermost_level(), {library, work, nullptr},
           policy_of(library).on_violation == violation_mode::fail, cause_of_end(), true);
  }
}

void enclosure::list(guest_thread& added) {
  const os::locked lock{memory.mutex()};
  threads_.push_back(&added);
}

void enclosure::unlist(guest_thread& ended) {
  const os::locked lock{memory.mutex()};
  std::erase(threads_, &ended);
}

void enclosure::wake_threads(const switchboard* board) {
  open_sealing_key(memory.key);
  const os::locked lock{memory.mutex()};
  for (const guest_thread* each : threads_) {
    if (board == nullptr || each->serves(*board)) each->wake();
  }
}

}  // namespace compart::detail::remote::sealed
