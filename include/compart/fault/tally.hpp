#pragma once

#include <compart/fault/report.hpp>

// What is counted when something goes wrong. The caller has the application's rights.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline void count_violation(level& frame, const call_site& site, const char* description) {
  frame.counters_of(site).violations.add(1);
  if (family_totals* family = process().violations->family)
    family->add_violation(site.library, site.function, description);
}

// After a violation, for a poisoned handle, or for an exception in a Python patch.
[[gnu::cold]] inline void count_failed_call(const call_site& site) {
  violation_log& log = *process().violations;
  ++log.failed_calls[site.home != nullptr ? site.compartment().index : most_libraries];
  family_totals* family = log.family;
  if (family == nullptr) return;
  ++family_totals::find(family->libraries, site.library).failed_calls;
  if (void (*wake)() = log.on_next_failure.exchange(nullptr)) wake();
}

[[gnu::cold]] inline void note_crash() {
  violation_log& log = *process().violations;
  if (family_totals* family = log.family) ++family->crashes;
  if (log.last_words.size() != 0) os::say("{}", log.last_words.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
