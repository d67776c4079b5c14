#pragma once

#include <compart/runtime/levels.hpp>

#include <compart/table/table.hpp>

#include "helper/helper.hpp"
#include "x86_64/crossing.hpp"

// The application's threads, as they cross into compartments and take signals there.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote::sealed {

struct noted_fault {
  int signal, code;
  word address;
  arch::memory_access access;
  wire::stopped_registers registers;
};

class sealed_line;

// For the short cut.
struct recent_line {
  const library* owner = nullptr;
  std::weak_ptr<helper> copy;
  sealed_line* used = nullptr;
};

struct crossing_thread : crossing_record {
  pid_t armed_in;  // the process in which the kernel was told to trap its system calls
  noted_fault fault{};
  recent_line recent[8]{};  // by the library's index
};

// Once, when the window is known. Throws std::runtime_error.
void prepare_threads(address_range window);
// In each compartment, as the thread ends.
void end_guests_of_this_thread();
// In the child of a fork.
void forget_other_crossings();

inline thread_local crossing_thread* own_crossing = nullptr;
// In a page that every fork wipes, as it does the kernel's own note.
inline std::atomic<pid_t>* armed_process = nullptr;

inline bool is_armed(const crossing_thread* thread) {
  return thread != nullptr && thread->armed_in == armed_process->load(std::memory_order_relaxed) &&
         this_thread().dispatch == system_call_dispatch::sealed;
}

// Throws `unsupported`.
crossing_thread& arm_this_thread();

inline crossing_thread& armed_thread() { return is_armed(own_crossing) ? *own_crossing : arm_this_thread(); }

// Puts ours before the runtime's handlers.
void take_signals_first();

// The key of a library's compartments. Throws std::runtime_error.
int key_for(const char* library);
bool is_sealing_key(unsigned key);

// The application's threads keep every such key open once they have needed it.
inline void open_sealing_key(int key) {
  const arch::key_rights rights = arch::read_key_rights(),
                         denied = arch::access_disabled(key) | arch::write_disabled(key);
  if ((rights & denied) != 0) [[unlikely]]
    arch::write_key_rights(rights & ~denied);
}

}  // namespace compart::detail::remote::sealed
#pragma GCC visibility pop
