#pragma once

#include <compart/fault/backtrace.hpp>
#include <compart/runtime/levels.hpp>

// In a call by name, SAFE is out of reach of two things that a description would have let at it.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The module of the application's whose code was running, if that is nearer to the fault than the library's.
[[gnu::cold]] inline os::elf_module module_of_callback(const level& call, ucontext_t* interrupted) {
  const address_range library = call.site.load()->compartment().code;
  unw_cursor_t cursor;
  unw_init_local2(&cursor, interrupted, UNW_INIT_SIGNAL_FRAME);
  int number = 0;
  do {
    unw_word_t address = 0, stack = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &address);
    unw_get_reg(&cursor, UNW_REG_SP, &stack);
    if (library.contains(address) || stack == address_of(call.stacks.application) + sizeof(word)) break;
    const os::elf_module module = os::module_containing(bytes_at(address));
    if (module.found() &&
        (module.is_executable() || module.extent().contains(call.named.caller.return_address)))
      return module;
  } while (++number < most_frames && unw_step(&cursor) > 0);
  return os::elf_module{dl_phdr_info{}};
}

// `block` is the one that was touched.
[[gnu::cold]] inline void advise_on_named_call(const level& call, address_range block,
                                               ucontext_t* interrupted) {
  const char* function = call.site.load()->function;
  if (const os::elf_module module = module_of_callback(call, interrupted); module.found()) {
    return os::say(
        "the access came from a callback in {}. {} is gated by name, so its callbacks run with SAFE locked. "
        "Hold "
        "a compart::safe_access in the callback, or describe the function with COMPART_WRAP.",
        module.path(), function);
  }
  const word* const arguments = call.named.arguments;
  const word* found = std::find_if(arguments, std::end(call.named.arguments),
                                   [&](word each) { return block.contains(each); });
  if (found == std::end(call.named.arguments)) return;
  os::say(
      "argument {} seems to point into that block. {} is gated by name, so nothing is copied for it. Pass it "
      "SHARED memory, or describe the function with COMPART_WRAP.",
      found - arguments + 1, function);
}

}  // namespace compart::detail
#pragma GCC visibility pop
