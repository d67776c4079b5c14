#pragma once

#include <compart/fault/event.hpp>

// `log` mode. SAFE opens for one instruction at a time, so that the next place is seen too.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// An access by memcpy or its kin counts as made where the library called it.
[[gnu::cold]] inline word place_of(const fault& event, const call_site& site) {
  const word instruction = event.context.instruction();
  if (site.home == nullptr || site.compartment().code.contains(instruction)) return instruction;
  const word caller = first_frame_in(site.compartment().code, event.context.native());
  return caller != 0 ? caller : instruction;
}

[[gnu::cold]] inline bool is_new_place(word place, const call_site& site) {
  auto& places = process().violations->places;
  const word key = (place ^ address_of(site.function) << 17) * 0x9E3779B97F4A7C15 | 1;
  for (std::size_t tries = 0; tries < std::size(places); ++tries) {
    word held = 0;
    if (std::atomic_ref{places[((key >> 32) + tries) % std::size(places)]}.compare_exchange_strong(held, key))
      return true;
    if (held == key) return false;
  }
  return process().violations->limiter.admits();
}

[[gnu::cold]] inline void let_access_through(const fault& event) {
  const call_site site = site_of(this_thread().innermost);
  if (uses_page_lock()) process().pages->lift();
  if (is_new_place(place_of(event, site), site)) {
    const inside was = unlock();
    incident found = incident_of(event, this_thread().innermost);
    count_violation(innermost_level(), site, found.what.c_str());
    describe_block(found);
    print_report(found, event.context.native());
    tell_hook(found, violation_action::log);
    relock(was);
    open_key();
  }
  event.set_key_bits(0);
  event.context.set_stepping(true);
  // No other handler may run in between, since the thread has room to remember one step.
  this_thread().mask_before_step = event.context.exchange_signal_mask(~fault_mask());
  this_thread().stepping_at = event.context.instruction();
}

// False if the trap is not ours.
[[gnu::cold]] inline bool finish_step(const fault& event) {
  thread_slot& thread = this_thread();
  if (thread.stepping_at == 0) return false;
  // A string instruction traps after each element.
  if (event.context.instruction() == thread.stepping_at) return true;
  thread.stepping_at = 0;
  event.context.exchange_signal_mask(thread.mask_before_step);
  event.context.set_stepping(false);
  event.set_key_bits(process().anchor.locked_bits);
  if (uses_page_lock()) process().pages->lower();
  return true;
}

}  // namespace compart::detail
#pragma GCC visibility pop
