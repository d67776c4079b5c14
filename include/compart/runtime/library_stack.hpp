#pragma once

#include <compart/os/sanitizers.hpp>
#include <compart/os/window.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::size_t library_stack_size = std::size_t{8} << 20,
                             growing_stack_size = std::size_t{4} << 30;
// Wide, so that a large frame cannot step over it.
inline constexpr std::size_t stack_guard_size = std::size_t{256} << 10;

// It grows as the main thread's own stack does, so it takes no address space that it does not use, and is as
// deep as RLIMIT_STACK allows. Empty on failure.
[[gnu::cold]] inline address_range map_growing_stack() {
  constexpr std::size_t first = std::size_t{64} << 10;
  const os::window room = os::window::claim(growing_stack_size + stack_guard_size);
  if (room.size == 0) return {};
  const address_range stack{room.begin + stack_guard_size, growing_stack_size};
  const bool is_made =
      room.hold({room.begin, stack_guard_size}) &&
      os::map_pages(stack.end() - first, first, os::read_write, os::private_pages | MAP_GROWSDOWN).size != 0;
  return is_made ? stack : address_range{};
}

// As deep as the library could have gone without compart, and at least 8 MiB.
[[gnu::cold]] inline address_range map_library_stack(bool is_first_level) {
  const rlim_t limit = os::limit_on(RLIMIT_STACK).rlim_cur;
  address_range stack;
  // AddressSanitizer is told of the whole of a stack after each jump.
  if (is_first_level && gettid() == getpid() && limit >= library_stack_size && !os::has_address_sanitizer())
    stack = map_growing_stack();
  // That limit is also the usual size of a thread's stack.
  if (stack.size == 0 && limit > library_stack_size && limit < growing_stack_size)
    stack = os::try_map_guarded(limit, stack_guard_size);
  if (stack.size == 0) stack = os::map_guarded(library_stack_size, stack_guard_size);
  os::advise(stack, MADV_NOHUGEPAGE);
  return stack;
}

// A process has only one that grows, and others may have mapped memory in its way.
inline void unmap_library_stack(address_range stack) {
  if (stack.size != growing_stack_size) os::unmap_guarded(stack, stack_guard_size);
}

// For an address that could not be read or written.
inline bool overflows(address_range stack, word address) {
  return address_range{stack.begin - stack_guard_size, stack_guard_size + stack.size}.contains(address);
}

}  // namespace compart::detail
#pragma GCC visibility pop
