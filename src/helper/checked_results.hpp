#pragma once

#include <compart/os/memory.hpp>

// For compart check: finds a program that reads a library's buffer which is described as one for it to fill.
// Closed pages would fail the program's system calls. So this asks the kernel afterwards whether a page has
// been touched, and is still the shared page of zeros.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// For a block from allocate_freeable that holds only zeros, before the program gets it.
void watch_result(word start);

// These end the process if it has read one without writing to it.
void check_watched_results();
// For when something other than the program is about to read them, or a fork to share their pages.
void stop_watching_results();
void stop_watching_result(word start);

}  // namespace compart::detail::remote
#pragma GCC visibility pop
