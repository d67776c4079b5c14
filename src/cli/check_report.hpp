#pragma once

#include "wire/check_log.hpp"

// All that compart check writes. It goes to standard error, since standard output is the command's.

namespace compart::cli {

using detail::wire::check_log;

// Writes nothing unless standard error is a terminal.
class [[gnu::visibility("hidden")]] progress_line {
 public:
  explicit progress_line(const check_log& log) : log_{log} {}
  progress_line(const progress_line&) = delete;
  progress_line& operator=(const progress_line&) = delete;
  ~progress_line();

  void show();

 private:
  const check_log& log_;
  bool is_shown_ = false;
};

// `status` is from waitpid. Returns whether the command succeeded, and something was checked.
bool print_check_report(const check_log& log, int status);

}  // namespace compart::cli
