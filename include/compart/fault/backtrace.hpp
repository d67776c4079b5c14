#pragma once

#include <dlfcn.h>
#include <link.h>

#ifndef UNW_LOCAL_ONLY
#define UNW_LOCAL_ONLY
#endif
#include <libunwind.h>

#include <compart/os/elf_module.hpp>
#include <compart/os/message.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int most_frames = 48;

// Names stay mangled: demangling allocates, and the library may have damaged malloc.
[[gnu::cold]] inline void print_frame(int number, unw_cursor_t& cursor) {
  unw_word_t address = 0, offset = 0;
  unw_get_reg(&cursor, UNW_REG_IP, &address);
  os::line line;
  line.add("  #{:<2} ", number);
  char name[256] = {};
  const int found = unw_get_proc_name(&cursor, name, sizeof name, &offset);
  unw_proc_info_t function{};
  // In a stripped module the nearest symbol often belongs to another function.
  if ((found == 0 || found == -UNW_ENOMEM) && unw_get_proc_info(&cursor, &function) == 0 &&
      address - offset >= function.start_ip) {
    line.add("{}+{:#x} ", static_cast<const char*>(name), offset);
  }
  // An address in no module is whatever was on the stack, which may be the application's data.
  if (const os::elf_module module = os::module_containing(bytes_at(address)); module.found()) {
    // A diff has been linked for its place.
    line.add(
        "({}+{:#x})\n", module.path(),
        address - (module.base() != 0 || module.is_executable() ? module.base() : module.extent().begin));
  } else {
    line.add("(not in any module)\n");
  }
  os::write_to_stderr(line.c_str(), line.size());
}

// From the interrupted code if there is a signal's context, and from the caller otherwise.
[[gnu::cold, gnu::noinline]] inline void print_backtrace(ucontext_t* interrupted) {
  unw_context_t here;
  unw_cursor_t cursor;
  if (interrupted != nullptr) {
    unw_init_local2(&cursor, interrupted, UNW_INIT_SIGNAL_FRAME);
  } else {
    unw_getcontext(&here);
    unw_init_local(&cursor, &here);
    unw_step(&cursor);
  }
  int number = 0;
  do {
    print_frame(number++, cursor);
  } while (number < most_frames && unw_step(&cursor) > 0);
}

// The innermost address of the interrupted code's backtrace that lies in a range, or zero.
[[gnu::cold]] inline word first_frame_in(address_range code, ucontext_t* interrupted) {
  unw_cursor_t cursor;
  unw_init_local2(&cursor, interrupted, UNW_INIT_SIGNAL_FRAME);
  for (int number = 0; number < most_frames && unw_step(&cursor) > 0; ++number) {
    unw_word_t address = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &address);
    if (code.contains(address)) return address;
  }
  return 0;
}

}  // namespace compart::detail
#pragma GCC visibility pop
