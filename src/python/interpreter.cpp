#include "interpreter.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <compart/os/sanitizers.hpp>
#include <compart/start/start.hpp>

namespace compart::detail::python {
namespace {

bool is_ours = false;

// Without it Python would make the thread's state anew for every call.
class thread_state {
 public:
  thread_state() : outer_{PyGILState_Ensure()}, saved_{PyEval_SaveThread()} {}
  thread_state(const thread_state&) = delete;
  thread_state& operator=(const thread_state&) = delete;
  ~thread_state() {
    PyEval_RestoreThread(saved_);
    PyGILState_Release(outer_);
  }

 private:
  PyGILState_STATE outer_;
  PyThreadState* saved_;
};

void check(const PyStatus& status) {
  if (PyStatus_Exception(status) != 0)
    throw std::runtime_error{std::string{"Python cannot start: "} +
                             (status.err_msg != nullptr ? status.err_msg : "")};
}

// Otherwise the child might find the lock held by a thread that it does not have.
void prepare_for_forks() {
  static thread_local PyGILState_STATE before;
  process().forks->add({lock_rank::interpreter,
                        [] {
                          before = PyGILState_Ensure();
                          PyOS_BeforeFork();
                        },
                        [] {
                          PyOS_AfterFork_Parent();
                          PyGILState_Release(before);
                        },
                        [] {
                          PyOS_AfterFork_Child();
                          PyGILState_Release(before);
                        }});
}

}  // namespace

void start_interpreter() {
  if (Py_IsInitialized() != 0) return;
  // Extension modules expect its symbols to be global.
  if (Dl_info found{}; dladdr(reinterpret_cast<void*>(Py_InitializeFromConfig), &found) != 0)
    dlopen(found.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);

  // Isolated: the process's locale, signals and environment are the application's.
  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early);
  early.utf8_mode = 1;
  // LSan does not look for pointers in Python's own arenas, and would call all that they keep a leak.
  if (os::has_address_sanitizer()) early.allocator = PYMEM_ALLOCATOR_MALLOC;
  check(Py_PreInitialize(&early));
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.buffered_stdio = config.write_bytecode = 0;
  check(PyConfig_SetBytesString(&config, &config.home, COMPART_PYTHON_HOME));
  const PyStatus status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  check(status);
  PyEval_SaveThread();
  prepare_for_forks();
  is_ours = true;
}

interpreter_lock::interpreter_lock() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_);
  if (is_ours) {
    static thread_local const thread_state kept;
  }
  state_ = PyGILState_Ensure();
}

interpreter_lock::~interpreter_lock() {
  PyGILState_Release(state_);
  pthread_setcancelstate(cancellation_, nullptr);
}

}  // namespace compart::detail::python
