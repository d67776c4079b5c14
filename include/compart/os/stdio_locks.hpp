#pragma once

#include <pthread.h>

#include <cstdio>

extern "C" {
// glibc exports its list of open streams, but no longer declares it.
// NOLINTBEGIN(bugprone-reserved-identifier)
void _IO_list_lock() noexcept;
void _IO_list_unlock() noexcept;
std::FILE* _IO_iter_begin() noexcept;
// NOLINTEND(bugprone-reserved-identifier)
}

#pragma GCC visibility push(hidden)
namespace compart::detail::os {

// For a thread that was taken out of fread or fprintf halfway. Other threads would wait for it for ever.
[[gnu::cold]] inline void release_stdio_locks() {
  struct stream_lock {
    int state, count;
    pthread_t owner;
  };
  _IO_list_lock();
  for (std::FILE* stream = _IO_iter_begin(); stream != nullptr; stream = stream->_chain) {
    const auto* lock = reinterpret_cast<const stream_lock*>(stream->_lock);
    if (lock != nullptr && __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == pthread_self())
      funlockfile(stream);
  }
  _IO_list_unlock();
}

}  // namespace compart::detail::os
#pragma GCC visibility pop
