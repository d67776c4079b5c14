#pragma once

#include <sys/ucontext.h>

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// In a signal's frame, the flags and then the segments follow the instruction pointer.
inline constexpr std::size_t segments_after_instruction = (REG_CSGSFS - REG_RIP) * sizeof(word);
inline bool are_saved_segments(word value) { return (value & 0xFFFF) == 0x33; }

}  // namespace compart::detail::arch
#pragma GCC visibility pop
