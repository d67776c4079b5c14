#pragma once

#include <pybind11/pybind11.h>

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace python {

// Starts Python, unless the process has it already. It is never stopped. Throws std::runtime_error.
void start_interpreter();

// Holds the interpreter's lock. The thread cannot be cancelled meanwhile, which would leave it held.
class interpreter_lock {
 public:
  interpreter_lock();
  interpreter_lock(const interpreter_lock&) = delete;
  interpreter_lock& operator=(const interpreter_lock&) = delete;
  ~interpreter_lock();

 private:
  PyGILState_STATE state_;
  int cancellation_ = 0;
};

}  // namespace python
}  // namespace compart::detail
#pragma GCC visibility pop
