#pragma once

#include <compart/arch/x86_64/calling_convention.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

// Each passes its one argument and then its own number to compart_notify, which the timers' shim defines.
extern "C" void compart_timer_stubs();

inline constexpr std::size_t timer_stub_count = 64;

inline word timer_stub(std::size_t index) {
  return reinterpret_cast<word>(&compart_timer_stubs) + index * 16;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop

// clang-format off
COMPART_DETAIL_ASM_FUNCTION(compart_timer_stubs, R"(
  .set .Lcompart_timer,0
  .rept 64
  endbr64
  mov $.Lcompart_timer,%esi
  jmp compart_notify
  .p2align 4
  .set .Lcompart_timer,.Lcompart_timer+1
  .endr
)");
// clang-format on
