#pragma once

#include <sys/types.h>

#include <atomic>

#include "breach.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

// The signals and the limit that go with the files that a helper writes to, as they would apply to the
// application.
class given_files {
 public:
  // Returns whether RLIMIT_FSIZE applies to it.
  bool note(int descriptor);

  // Those of the signals that the helper's files could have caused.
  void raise_here(word signals) const;

  // The helper has to be running, or its number may be another's.
  void pass_on_size_limit(pid_t helper, const char* library);
  [[nodiscard]] bool lacks_size_limit() const { return os::limit_on(RLIMIT_FSIZE).rlim_cur != size_limit_; }

 private:
  std::atomic<bool> has_pipe_ = false, has_file_ = false;
  std::atomic<rlim_t> size_limit_ = os::limit_on(RLIMIT_FSIZE).rlim_cur;
};

}  // namespace compart::detail::remote
#pragma GCC visibility pop
