#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

// What a COMPART_PATCH_AT gets. Patch files outlive the release that built them, so no layout here may
// change.

#pragma GCC visibility push(hidden)
namespace compart {
namespace detail {

struct way_to_caller {
  enum class base : std::uint32_t { unknown, rsp, rbp };

  base from;
  std::int32_t frame_size;   // from that register to the caller's stack pointer
  std::int32_t saved_at[6];  // from there, of rbx, rbp and r12 to r15; zero if it is in its register
};

struct hook_site {
  std::uint64_t address, base;
  way_to_caller way_back;
};

}  // namespace detail

/// The registers before an instruction. The instruction runs with what they are changed to.
struct registers {
  union vector {
    double f64[2];
    float f32[4];
    std::uint64_t u64[2];
    std::uint32_t u32[4];
    std::uint8_t u8[16];
  };

  std::uint64_t rax, rcx, rdx, rbx;
  const std::uint64_t rsp;
  std::uint64_t rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rflags;
  const std::uint64_t rip;
  vector xmm[16];

  /// Where an address of the file, as objdump shows it, is in memory.
  template <class T = void>
  [[nodiscard]] T* address_of(std::uint64_t in_file) const {
    return reinterpret_cast<T*>(detail_site->base + in_file);
  }

  /// Whether unwind data says how to leave the function from here.
  [[nodiscard]] bool can_return() const {
    return detail_site->way_back.from != detail::way_to_caller::base::unknown;
  }

  /// Once the patch has ended, the function returns this, and runs no more code, not even destructors.
  void return_from_function(std::uint64_t result) {
    rax = result;
    return_from_function();
  }

  /// The same, with whatever rax and xmm[0] hold.
  void return_from_function() {
    if (!can_return()) {
      (void)std::fprintf(
          stderr,
          "compart: the patch at %#lx cannot return from its function, since no unwind data says how.\n",
          detail_site->address - detail_site->base);
      std::abort();
    }
    detail_returns = true;
  }

  const detail::hook_site* detail_site;
  bool detail_returns;
};

namespace detail {

// Its types are plain, since a hidden one would hide the symbol that has it.
using hook_entry = std::uint64_t (*)(void* cpu, const void* site);

// Returns where the function's return address is if it is to return, and zero if it is to go on.
template <auto& Body>
std::uint64_t run_hook(void* saved, const void* place) noexcept {
  registers& cpu = *static_cast<registers*>(saved);
  const hook_site& site = *static_cast<const hook_site*>(place);
  const int error = errno;
  const_cast<std::uint64_t&>(cpu.rip) = site.address;
  cpu.detail_site = &site;
  cpu.detail_returns = false;
  const std::uint64_t callers_stack = (site.way_back.from == way_to_caller::base::rbp ? cpu.rbp : cpu.rsp) +
                                      static_cast<std::uint64_t>(site.way_back.frame_size);
  Body(cpu);
  errno = error;
  if (!cpu.detail_returns) return 0;
  const std::int32_t* offset = site.way_back.saved_at;
  for (std::uint64_t* each : {&cpu.rbx, &cpu.rbp, &cpu.r12, &cpu.r13, &cpu.r14, &cpu.r15}) {
    if (*offset != 0)
      *each = *reinterpret_cast<const std::uint64_t*>(callers_stack + static_cast<std::uint64_t>(*offset));
    ++offset;
  }
  return callers_stack - sizeof callers_stack;
}

}  // namespace detail
}  // namespace compart
#pragma GCC visibility pop
