#pragma once

#include <sys/stat.h>

#include <system_error>

#include <compart/shims/library_threads.hpp>
#include <compart/start/start.hpp>

// Under mprotect the kernel sees locked memory too: while one thread is in a call, another's system calls on
// SAFE fail, and glibc aborts on a futex there. safe_access cannot go round code that does not know of it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Without /proc, a second thread is refused when it first uses compart.
[[gnu::cold]] inline bool has_other_application_threads() {
  // A thread is still listed for a moment after it has been joined.
  for (int tries = 0; tries < 100; ++tries) {
    struct stat tasks {};
    if (stat("/proc/self/task", &tasks) != 0 ||
        static_cast<int>(tasks.st_nlink) - 2 - process().threads->library_threads <= 1)
      return false;
    os::sleep_for(2 * os::millisecond);
  }
  return true;
}

[[noreturn, gnu::cold]] inline void throw_second_thread(const char* in_safe) {
  os::line message;
  message.add("compart: {}", second_thread_refusal(in_safe).c_str());
  throw std::system_error{EPERM, std::generic_category(), message.c_str()};
}

// Returns whether this call imposed the limit. Throws std::system_error if it is too late.
[[gnu::cold]] inline bool hold_to_one_thread(const char* in_safe) {
  if (!uses_page_lock()) return false;
  const key_opened open;
  thread_list& threads = *process().threads;
  if (threads.sole_thread_for != nullptr && threads.sole_thread == &this_thread()) return false;
  if (threads.sole_thread_for != nullptr || has_other_application_threads()) throw_second_thread(in_safe);
  threads.sole_thread = &this_thread();
  threads.sole_thread_for = in_safe;
  if (!std::exchange(threads.creation_is_watched, true)) {
    find_pthread_create();
    os::module_containing(&compart_module).pin();
    os::for_each_module([](const os::elf_module& module) {
      os::dynamic_symbols{module}.rebind({{"pthread_create", create_thread}});
    });
  }
  return true;
}

// For good, even if a SAFE stack has imposed the limit for now.
[[gnu::cold]] inline void keep_to_one_thread(const char* in_safe) {
  hold_to_one_thread(in_safe);
  if (!uses_page_lock()) return;
  const key_opened open;
  process().threads->sole_thread_for = in_safe;
}

inline void allow_more_threads(const char* imposed_for) {
  const key_opened open;
  process().threads->sole_thread_for.compare_exchange_strong(imposed_for, nullptr);
}

}  // namespace compart::detail
#pragma GCC visibility pop
