// Lets a program that knows nothing of compart have a key in SAFE, and see whether a call is open.

#include <compart/safe.hpp>

namespace detail = compart::detail;

extern "C" const char* observer_key() { return static_cast<const char*>(compart::safe_alloc(32)); }

extern "C" unsigned observer_open_calls() {
  const detail::key_opened open;
  const detail::level* innermost = detail::this_thread().innermost;
  return innermost != nullptr ? innermost->depth : 0;
}
