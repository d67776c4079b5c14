#pragma once

#include <cerrno>

#include <compart/runtime/key.hpp>
#include <compart/table/registry.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Null if the kernel cannot fence other threads; errno says why.
[[gnu::cold]] inline replacement* add_replacement(library& owner, std::size_t index,
                                                  const replacement& wanted) {
  if (!os::fence_all_threads()) return nullptr;
  const key_opened open;
  auto* added = make_private<replacement>();
  *added = wanted;
  added->slot_index = index;
  const os::locked lock{process().libraries->mutex};
  table_draft{owner}.publish({&added, 1});
  reclaim_tables();
  return added;
}

// Takes out of the list one reverted replacement that has stopped running.
inline replacement* take_finished_replacement() {
  const os::locked lock{process().libraries->mutex};
  if (process().libraries->reverted == nullptr || !reclaim_tables()) return nullptr;
  for (replacement** link = &process().libraries->reverted; *link != nullptr;
       link = &(*link)->next_reverted) {
    if (replacement* each = *link; !is_running(*each)) {
      *link = each->next_reverted;
      return each;
    }
  }
  return nullptr;
}

// Without the mutex, since a closure's destructor is the application's code.
inline void destroy_replacement(replacement* finished) {
  finished->destroy(finished->closure);
  destroy_private(finished);
}

// Waits for the calls that are in the replacement, so that what it refers to may go. From inside a wrapped
// call that could be a wait for ourselves, so a later change destroys it instead.
[[gnu::cold]] inline void remove_replacement(library& owner, replacement& removed) {
  const key_opened open;
  library_registry& registry = *process().libraries;
  const level* innermost = this_thread().innermost;
  bool waits = innermost == nullptr || innermost->depth == 0;
  {
    const os::locked lock{registry.mutex};
    replacement* const link = &removed;
    table_draft{owner}.publish({}, {&link, 1});
    waits = reclaim_tables() && waits;
    if (!waits) {
      removed.next_reverted = registry.reverted;
      registry.reverted = &removed;
    }
  }
  const auto still_runs = [&] {
    const os::locked lock{registry.mutex};
    return is_running(removed);
  };
  if (waits) {
    for (os::nanoseconds pause = os::microsecond; still_runs();
         pause = std::min(2 * pause, os::millisecond)) {
      os::sleep_for(pause);
    }
    destroy_replacement(&removed);
  }
  while (replacement* finished = take_finished_replacement()) destroy_replacement(finished);
}

}  // namespace compart::detail
#pragma GCC visibility pop
