#pragma once

// What compart check has to know of the calls that never reach a helper.

#include <compart/monitor.hpp>

#include "../wire/check_log.hpp"

namespace compart::detail {

inline void stop_at_named_call(const call_site& site) {
  os::line finding;
  finding.add("{}: {} was called, and has no description.\nIt is the next to describe with COMPART_WRAP.",
              site.library, site.function);
  wire::check_log::of_process()->stop_at(finding.c_str());
}

inline void start_checking() {
  const key_opened open;
  if (wire::check_log::of_process() != nullptr) process().violations->on_named_call = stop_at_named_call;
}

// A library's own setting outranks the one that compart check gives.
inline void note_unchecked_libraries() {
  wire::check_log* log = wire::check_log::of_process();
  if (log == nullptr) return;
  const key_opened open;
  for (const library* each = process().libraries->first; each != nullptr; each = each->next) {
    if (each->soname != nullptr && each->compartment.remote == nullptr && stats(each->name).calls != 0)
      log->unchecked.add(each->name, 1);
  }
}

}  // namespace compart::detail
