#pragma once

#include <dlfcn.h>
#include <link.h>

#ifndef UNW_LOCAL_ONLY
#define UNW_LOCAL_ONLY
#endif
#include <libunwind.h>

#include <utility>

#include <compart/os/demangled.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/runtime/loaded_code.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int most_frames = 48;

// Its callers' frames are printed while it may hold a lock.
inline bool is_allocator(word function) {
  const auto is = [&](auto* other) { return function == reinterpret_cast<word>(other); };
  return is(&malloc) || is(&calloc) || is(&realloc) || is(&free) || is(&aligned_alloc) || is(&posix_memalign);
}

// A patch has no file that the unwinder could read. Null if no function that it exports has the address.
[[gnu::cold]] inline const char* exported_name(const os::elf_module& module, word address,
                                               unw_word_t& offset) {
  const os::dynamic_symbols symbols{module};
  for (const Elf64_Sym& each : symbols.all()) {
    offset = address - module.base() - each.st_value;
    if (os::dynamic_symbols::defines(each) && offset <= each.st_size) return symbols.name_of(each);
  }
  return nullptr;
}

// With what addr2line needs: the file, the address in it, and the build.
[[gnu::cold]] inline void add_place(os::line& line, const os::elf_module& module, word address) {
  // An address in no module is whatever was on the stack, which may be the application's data.
  if (!module.found()) return line.add("(not in any module)");
  const loaded_code_registry::entry* listed = process().loaded_code->containing(address);
  const char* patch = listed != nullptr ? listed->name : nullptr;
  // A diff has been linked for its place, and its addresses are the new build's.
  const word base = patch != nullptr ? module.extent().begin : module.base();
  // A server may have changed its title, or been started by a bare name.
  char program[256] = {};
  const ssize_t size = module.is_executable() ? readlink("/proc/self/exe", program, sizeof program) : -1;
  const bool is_whole = size > 0 && static_cast<std::size_t>(size) < sizeof program;
  line.add("({}+{:#x})", patch != nullptr ? patch : is_whole ? program : module.path(), address - base);
  const char* heading = " build ";
  for (const std::byte each : module.find_note("GNU", NT_GNU_BUILD_ID).content)
    line.add("{}{:02x}", std::exchange(heading, ""), static_cast<unsigned>(each));
}

// A step of the gate. A template's frame stays, since the application's code may be inlined there.
inline bool is_own_frame(std::string_view name) {
  return name.starts_with("compart::detail::") && name.find('<') >= name.find('(');
}

// False if it is left out.
[[gnu::cold]] inline bool print_frame(int number, unw_cursor_t& cursor, bool& may_allocate) {
  unw_word_t address = 0, offset = 0;
  unw_get_reg(&cursor, UNW_REG_IP, &address);
  const os::elf_module module = os::module_containing(bytes_at(address));
  char room[384] = {};
  const int found = unw_get_proc_name(&cursor, room, sizeof room, &offset);
  unw_proc_info_t function{};
  // In a stripped module the nearest symbol often belongs to another function.
  const bool is_named = unw_get_proc_info(&cursor, &function) == 0 && (found == 0 || found == -UNW_ENOMEM) &&
                        address - offset >= function.start_ip;
  const bool is_in_patch = process().loaded_code->containing(address) != nullptr;
  const char* name = is_named ? room : is_in_patch ? exported_name(module, address, offset) : nullptr;
  may_allocate &= !is_allocator(function.start_ip);
  const demangled shown{name != nullptr ? name : "",
                        may_allocate && name != nullptr && std::strlen(name) < sizeof room - 1};
  if (number != 0 && !is_in_patch && is_own_frame(shown.c_str())) return false;
  os::line line;
  line.add("#{:<2} ", number);
  if (name != nullptr) line.add("{:.600}+{:#x} ", shown.c_str(), offset);
  add_place(line, module, address);
  os::log_event::add_line("  ", line.c_str());
  return true;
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
  int number = 0, printed = 0;
  bool may_allocate = !this_thread().in_allocator && !this_thread().in_handler;
  do {
    printed += print_frame(number++, cursor, may_allocate) ? 1 : 0;
  } while (printed < most_frames && number < 4 * most_frames && unw_step(&cursor) > 0);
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
