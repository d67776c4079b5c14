#pragma once

#include <sys/single_threaded.h>

#include <compart/backend/crossing.hpp>
#include <compart/backend/local_memory.hpp>
#include <compart/marshal/callback.hpp>

// Where the stubs lead that a library in this process gets for callbacks.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct callback_request {
  std::size_t stub;
  const arch::incoming_arguments* incoming;
  arch::result_registers result;
};

inline void serve_callback(void* pointer) {
  auto& request = *static_cast<callback_request*>(pointer);
  const callback_registry& registry = *process().callbacks;
  if (request.stub >= registry.count || registry.entries[request.stub].method.what != nullptr)
    failed_check("it called a callback that it was never given");
  const callback_registry::entry& callback = registry.entries[request.stub];
  word given[most_parameters];
  read_arguments(*callback.type, *request.incoming, given);

  ledger& ledger = ledger_of(innermost_level());
  const auto run = [&] {
    request.result = registers_for(callback.type->result, callback_call{ledger, callback, given}.run());
  };
  if (ledger.memory != nullptr && ledger.memory->address_space == 0) return run();
  if (ledger.memory != nullptr)
    os::die("the application called a stub of compart's in a callback from a helper.");
  // A call that took the short cut, or a library's thread, has opened no ledger.
  const call_site site = site_of(ledger.frame);
  const local_memory memory{ledger, site.home != nullptr ? site.compartment().code : address_range{}, false};
  ledger.made_by = caller::application;
  run();
  ledger.memory = nullptr;
}

// The allocator hooks of a program that knows nothing of SAFE seldom touch it. Another's might hand it
// straight to a system call. With a second thread, one might wait for a lock whose holder waits for the
// pages.
inline bool may_stay_locked_for(std::size_t stub) {
  if (uses_keys() || !uses_page_lock() || this_thread().holds != 0) return false;
  const callback_registry& registry = *process().callbacks;
  return !registry.program_uses_safe && stub < registry.count && !registry.entries[stub].needs_safe &&
         is_allocator_hook(*registry.entries[stub].type) &&
         (__libc_single_threaded != 0 || process().threads->sole_thread_for != nullptr);
}

// The first touch of SAFE opens the pages. That is a fault, so a hook that needs them gets them from then on.
inline void serve_hook_with_pages_locked(void* pointer) {
  const int earlier_error = errno;
  serve_callback(pointer);
  const bool is_locked = this_thread().library == inside::between;
  const bool may_have_met_lock = is_locked && errno == EFAULT && earlier_error != EFAULT;
  if (is_locked && !may_have_met_lock) return;
  process().callbacks->entries[static_cast<callback_request*>(pointer)->stub].needs_safe = true;
  if (!may_have_met_lock) return;
  os::say(
      "a system call in an allocator hook of {} failed with EFAULT while SAFE was locked. SAFE is open for "
      "that hook from now on.",
      site_of(this_thread().innermost).library);
}

extern "C" [[gnu::used]] inline void compart_dispatch_callback(std::size_t stub,
                                                               const arch::incoming_arguments* incoming,
                                                               arch::result_registers* result) {
  callback_request request{stub, incoming, {}};
  if (inside_library()) {
    may_stay_locked_for(stub)
        ? run_outside(serve_hook_with_pages_locked, &request, outside_code::allocator_hook)
        : run_outside(serve_callback, &request);
  } else {
    // The application itself may call what it finds in a struct during a callback.
    open_key();
    if (const callback_registry::entry& called = process().callbacks->entries[stub];
        called.method.what != nullptr) {
      word given[most_parameters];
      read_arguments(*called.type, *incoming, given);
      *result = registers_for(called.type->result, called.method.what->means.calls_method(&called, given));
      return;
    }
    // A failed check must not jump over the application's frames.
    level& frame = innermost_level();
    recovery_point* const recovery = std::exchange(frame.recovery, nullptr);
    serve_callback(&request);
    frame.recovery = recovery;
  }
  *result = request.result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
