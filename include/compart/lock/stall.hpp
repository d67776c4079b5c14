#pragma once

#include <compart/runtime/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold]] inline void report_stall(bool is_call_waiting) {
  if (is_call_waiting) {
    os::say(
        "a wrapped call has waited 2 s for a safe_access scope to end. If that scope waits for the call, "
        "they are deadlocked: use COMPART_BACKEND=pkey, or do not block inside safe_access.");
    return;
  }
  os::text<512> calls;
  for_each_level([&](const level& each) {
    const call_site* site = each.site.load();
    if (site != nullptr && each.depth != 0) {
      calls.add("{}{}:{}", calls.size() != 0 ? ", " : "", site->library, site->function);
    }
  });
  os::say(
      "a thread has waited 2 s for SAFE, which one of these calls keeps locked: {}. If it waits for that "
      "thread, they are deadlocked: use COMPART_BACKEND=pkey, or do not block inside a wrapped call.",
      calls.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
