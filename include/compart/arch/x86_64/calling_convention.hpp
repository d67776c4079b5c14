#pragma once

#include <cstddef>
#include <cstdint>

// Assembly in a header is emitted by every file that includes it, and link-time optimisation joins those
// files into one: hence both the section group and the .ifndef.
#define COMPART_DETAIL_ASM_FUNCTION(name, body)                                           \
  asm(".ifndef " #name "\n.pushsection .text." #name ",\"axG\",@progbits," #name          \
      ",comdat\n"                                                                         \
      ".weak " #name "\n.hidden " #name "\n.type " #name ",@function\n.p2align 4\n" #name \
      ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ",.-" #name "\n.popsection\n.endif")

// An exported name for an inline function that wins over other files' weak definitions.
#define COMPART_DETAIL_STRONG_ALIAS(name, target)                                                   \
  asm(".ifndef .Lcompart_" #name "\n.pushsection .text.compart_as_" #name                           \
      ",\"axG\",@progbits,compart_as_" #name                                                        \
      ",comdat\n"                                                                                   \
      ".globl " #name "\n.type " #name ",@function\n.Lcompart_" #name ":\n" #name ":\njmp " #target \
      "\n.popsection\n.endif")

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

using word = std::uint64_t;

inline constexpr std::size_t page_size = 4096;
inline constexpr std::size_t huge_page_size = std::size_t{2} << 20;
inline constexpr std::size_t cache_line_size = 64;
inline constexpr unsigned address_bits = 47;
// For runtime/checked.hpp and the assembly that reads its values. Each undoes the other.
inline constexpr word encoding_factor = 0x9E37'79B9'7F4A'7C15, decoding_factor = 0xF1DE'83E1'9937'733D;
static_assert(encoding_factor * decoding_factor == 1);
inline constexpr std::size_t integer_argument_registers = 6;
inline constexpr std::size_t floating_argument_registers = 8;
inline constexpr std::size_t short_cut_arguments = 5;    // the last register holds the function's binding
inline constexpr std::size_t callback_stub_count = 512;  // as assembled in callback_stubs.hpp

// The arguments of a call as its callee finds them.
struct incoming_arguments {
  word integers[integer_argument_registers];
  word floats[floating_argument_registers];
  const word* on_stack;
};

// A result as its caller finds it.
struct result_registers {
  word integers[2], floats[2];
};

class argument_reader {
 public:
  explicit argument_reader(const incoming_arguments& arguments) : arguments_{arguments} {}

  word next(bool floating) {
    if (floating && floats_ < floating_argument_registers) return arguments_.floats[floats_++];
    if (!floating && integers_ < integer_argument_registers) return arguments_.integers[integers_++];
    return arguments_.on_stack[spilled_++];
  }

 private:
  const incoming_arguments& arguments_;
  std::size_t integers_ = 0, floats_ = 0, spilled_ = 0;
};

// For a loop that waits for another core.
inline void relax() { __builtin_ia32_pause(); }

// What glibc registers restartable sequences with.
inline constexpr std::uint32_t rseq_signature = 0x5305'3053;

// Given AT_HWCAP2.
constexpr bool can_switch_thread_pointer(word capabilities) { return (capabilities & 2) != 0; }

// Volatile, because a coroutine may resume on another thread.
inline std::byte* thread_pointer() {
  std::byte* pointer = nullptr;
  asm volatile("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

}  // namespace compart::detail::arch
#pragma GCC visibility pop
