#pragma once

#include <pthread.h>

#include <cerrno>
#include <cstdlib>

#include <compart/lock/safe_lock.hpp>
#include <compart/thread/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct library_thread_start {
  void* (*run)(void*);
  void* argument;
  const call_site* started_in;
};

inline void* run_library_thread(void* pointer) {
  const library_thread_start start = *static_cast<library_thread_start*>(pointer);
  std::free(pointer);
  {
    const key_opened open;
    innermost_level().site = start.started_in;
  }
  this_thread().library = inside::library_thread;
  return start.run(start.argument);
}

// What a library gets for pthread_create. A new thread inherits its creator's key rights by itself; the mark
// is for the mprotect back end, and for the report.
inline int create_library_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                                 void* argument) {
  if (!inside_library()) return pthread_create(thread, attributes, run, argument);
  auto* start = static_cast<library_thread_start*>(std::malloc(sizeof(library_thread_start)));
  if (start == nullptr) return EAGAIN;
  {
    const key_opened open;
    *start = {run, argument, innermost_level().site};
  }
  const int error = pthread_create(thread, attributes, run_library_thread, start);
  if (error != 0) std::free(start);
  return error;
}

}  // namespace compart::detail
#pragma GCC visibility pop
