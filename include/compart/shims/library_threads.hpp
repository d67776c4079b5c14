#pragma once

#include <sys/stat.h>

#include <compart/lock/safe_lock.hpp>
#include <compart/marshal/ledger.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/runtime/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct library_thread_start {
  void* (*run)(void*);
  void* argument;
  const call_site* started_in;
};

inline void count_library_thread(int change) {
  const key_opened open;
  process().threads->library_threads += change;
}

inline void* run_library_thread(void* pointer) {
  const library_thread_start start = *static_cast<library_thread_start*>(pointer);
  std::free(pointer);
  struct counted {
    ~counted() { count_library_thread(-1); }
  } const while_running;
  this_thread().library = inside::library_thread;
  {
    const key_opened open;
    innermost_level().site = start.started_in;
  }
  return start.run(start.argument);
}

inline constinit checked<void*> real_pthread_create;

// Not through this module's import, which may have been rebound too.
[[gnu::cold]] inline decltype(&pthread_create) find_pthread_create() {
  if (real_pthread_create == nullptr) real_pthread_create = os::first_definition("pthread_create");
  return reinterpret_cast<decltype(&pthread_create)>(static_cast<void*>(real_pthread_create));
}

// A new thread inherits its creator's key rights by itself; the mark is for the mprotect back end, and for
// the report.
inline int create_library_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                                 void* argument) {
  auto* start = static_cast<library_thread_start*>(std::malloc(sizeof(library_thread_start)));
  if (start == nullptr) return EAGAIN;
  {
    const key_opened open;
    const level& frame = innermost_level();
    *start = {run, argument, frame.site};
    if (const ledger* running = ledger_in(&frame); running != nullptr && running->resources != nullptr)
      running->resources->is_in_use_elsewhere = true;
  }
  count_library_thread(1);
  const int error = find_pthread_create()(thread, attributes, run_library_thread, start);
  if (error == 0) return 0;
  count_library_thread(-1);
  std::free(start);
  return error;
}

// What a library gets for pthread_create, and every module once the process is held to one thread.
inline int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                         void* argument) {
  if (inside_library()) return create_library_thread(thread, attributes, run, argument);
  open_key();
  if (const char* reason = process().threads->sole_thread_for) {
    os::say("{}", second_thread_refusal(reason).c_str());
    return EPERM;
  }
  return find_pthread_create()(thread, attributes, run, argument);
}

}  // namespace compart::detail
#pragma GCC visibility pop
