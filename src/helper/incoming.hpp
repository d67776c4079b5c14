#pragma once

#include <fcntl.h>

#include <compart/describe/passing.hpp>
#include <compart/describe/values.hpp>

#include "breach.hpp"

// What a helper asks in the middle of a call, as leaders and followers both need it.

#pragma GCC visibility push(hidden)
namespace compart::detail::remote {

inline void read_arguments(const signature& type, const wire::message& callback, word* values) {
  arch::incoming_arguments incoming{};
  const word* floats = callback.values + arch::integer_argument_registers;
  std::copy_n(callback.values, arch::integer_argument_registers, incoming.integers);
  std::copy_n(floats, arch::floating_argument_registers, incoming.floats);
  incoming.on_stack = floats + arch::floating_argument_registers;
  detail::read_arguments(type, incoming, values);
}

inline bool is_relayed_transfer(const wire::message& call) {
  return call.values[0] >= wire::descriptors::first_relayed &&
         (call.subject == SYS_read || call.subject == SYS_write || call.subject == SYS_lseek ||
          call.subject == wire::flush_stream || call.subject == wire::test_stream ||
          call.subject == wire::unread_stream);
}

// For a system call on a relayed descriptor. False if the answer depends on the file.
inline bool answer_without_file(wire::message& call) {
  if (call.subject != SYS_close && call.subject != SYS_fcntl) return false;
  call.values[0] = call.subject == SYS_fcntl ? O_RDWR : 0;
  return true;
}

}  // namespace compart::detail::remote
#pragma GCC visibility pop
