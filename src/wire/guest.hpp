#pragma once

#include "wire.hpp"

// What compart-sealed and the application share, apart from messages.

#pragma GCC visibility push(hidden)
namespace compart::detail::wire {

// The program's one argument is the address of this.
struct guest_order {
  word version;
  // Stops the thread until the application has put its answer in the message.
  void (*ask)(message* question);
  void (*way_out)();  // for a call that has returned
  word arena, arena_size, memory_limit;
};

// The values of the message with which a thread says that it is ready for calls. It ends when it is answered.
struct guest_greeting {
  word error_number;  // its address
  word serve;         // word serve(service, word, word)
  word stubs;
  word caller;  // of the library's functions, so that an unwinder finds an end in the compartment
};

// The second argument of start_worker.
enum class worker_kind : word { ordinary, spawner };

// Where a thread was stopped: its instruction and stack pointers, and the registers that a callee keeps.
struct stopped_registers {
  word values[8];
};

struct backtrace_request {
  stopped_registers registers;
  char text[2'000];
};

}  // namespace compart::detail::wire
#pragma GCC visibility pop
