#include "checked_program.hpp"

#include <compart/fault/report.hpp>

#include "checked_call.hpp"
#include "checked_results.hpp"
#include "wire/check_log.hpp"

namespace compart::detail::remote {

void checked_program::prepare_process() {
  if (wire::check_log::of_process() == nullptr) return;
  hold_across_forks<lock_rank::translation>();
  process().violations->on_application_fault = check_application_fault;
  start_freeable_blocks(stop_watching_result);
  pthread_atfork(stop_watching_results, nullptr, nullptr);
  (void)std::atexit(stop_watching_results);
}

std::shared_ptr<helper> checked_program::start_helpers() {
  std::shared_ptr<helper> started = start_helper(policy_, {.is_checked = true});
  started->lifetime->checked = std::make_shared<checked_copies>(started);
  return started;
}

helper_call* checked_program::new_call(ledger& records, const library_call& call,
                                       std::shared_ptr<helper> in) {
  count(call);
  return new checked_call{records, call, *this, std::move(in)};
}

// A library's functions are listed at its first call, and again if a later module has described more.
void checked_program::count(const library_call& call) {
  wire::check_log& log = *wire::check_log::of_process();
  const auto add = [&](const char* function, std::size_t calls) {
    os::text<168> name;
    name.add("{} {}", library_name, function);
    log.functions.add(name.c_str(), calls);
  };
  // The call's own slot keeps the whole table alive.
  const auto& whole = *reinterpret_cast<const table*>(address_of(&call.path.route) -
                                                      table::offset_of(call.path.function.bound->index));
  if (slots_listed_.exchange(whole.slots.size()) != whole.slots.size()) {
    for (const slot& each : whole.slots) {
      if (each.target != nullptr) add(each.name, 0);
    }
  }
  add(call.path.function.site.function, 1);
  ++log.calls;
}

}  // namespace compart::detail::remote
