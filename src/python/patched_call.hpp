#pragma once

#include <compart/gate/call.hpp>
#include <optional>

#include "values.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {
namespace python {

class patched_call;

// What a patch gets as `next`.
struct next_function {
  patched_call* call;  // null once it has returned
};

// One call of a function that is patched in Python. It lives with the interpreter's lock held.
class patched_call {
 public:
  patched_call(const continuation& rest, const word* arguments)
      : rest_{rest}, type_{rest.function.type}, arguments_{arguments} {}
  patched_call(const patched_call&) = delete;
  patched_call& operator=(const patched_call&) = delete;
  ~patched_call();

  result_words run(const py::object& patch);
  py::object call_next(const py::args& given);

  // Of the last call of `next`.
  std::optional<result_words> last_result;
  std::exception_ptr thrown_by_callback;
  int error_number = errno;

  // Python's own calls, such as those of its zlib module, pass Python patches by.
  static inline thread_local bool is_in_python = false;

 private:
  void write_back();
  result_words result_from(const py::object& returned);

  const continuation& rest_;
  const signature& type_;
  const word* arguments_;
  pthread_t thread_ = pthread_self();
  buffers copies_;
  std::vector<py::object> structures_;
  py::object next_;
};

}  // namespace python
}  // namespace compart::detail
#pragma GCC visibility pop
