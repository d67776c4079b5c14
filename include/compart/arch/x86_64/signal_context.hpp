#pragma once

#include <cpuid.h>
#include <ucontext.h>
#include <cstring>

#include <cstddef>
#include <cstdint>

#include <compart/arch/x86_64/key_rights.hpp>
#include <compart/arch/x86_64/resume.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail::arch {

enum class memory_access : std::uint8_t { read, write, execute };

// Where XSAVE puts the key rights. CPUID traps in a virtual machine, so callers keep the answer.
inline unsigned saved_key_rights_offset() {
  unsigned size = 0, offset = 0, ecx = 0, edx = 0;
  __get_cpuid_count(0xD, 9, &size, &offset, &ecx, &edx);
  return offset;
}

// The registers of an interrupted thread. Changes take effect when the handler returns.
class signal_context {
 public:
  explicit signal_context(void* context) : context_{static_cast<ucontext_t*>(context)} {}

  [[nodiscard]] ucontext_t* native() const { return context_; }

  [[nodiscard]] memory_access faulting_access() const {
    const auto error = registers()[REG_ERR];
    if ((error & instruction_fetch_bit) != 0) return memory_access::execute;
    return (error & write_bit) != 0 ? memory_access::write : memory_access::read;
  }

  [[nodiscard]] key_rights rights(unsigned offset) const {
    return (saved<std::uint64_t>(features_offset) & rights_feature) != 0 ? saved<key_rights>(offset) : 0;
  }

  void set_rights(unsigned offset, key_rights rights) const {
    saved<key_rights>(offset) = rights;
    saved<std::uint64_t>(features_offset) |= rights_feature;
  }

  [[nodiscard]] word instruction() const { return static_cast<word>(registers()[REG_RIP]); }

  [[nodiscard]] word stack() const { return static_cast<word>(registers()[REG_RSP]); }

  // Where another function's frames could start.
  [[nodiscard]] word free_stack() const { return (stack() - red_zone) & ~word{15}; }

  // Of a system call that seccomp has trapped.
  [[nodiscard]] word system_call_argument(std::size_t index) const {
    constexpr int places[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    return static_cast<word>(registers()[places[index]]);
  }
  void set_system_call_result(word result) const { registers()[REG_RAX] = static_cast<greg_t>(result); }

  // While it is set, SIGTRAP follows each instruction.
  void set_stepping(bool stepping) const {
    registers()[REG_EFL] = (registers()[REG_EFL] & ~trap_flag) | (stepping ? trap_flag : 0);
  }

  word exchange_signal_mask(word mask) const {
    word old = 0;
    std::memcpy(&old, &context_->uc_sigmask, sizeof old);
    std::memcpy(&context_->uc_sigmask, &mask, sizeof mask);
    return old;
  }

  void jump_to(word instruction) const { registers()[REG_RIP] = static_cast<greg_t>(instruction); }

  // As compart_resume.
  void resume_at(void* point) const {
    registers()[REG_RIP] = reinterpret_cast<greg_t>(&compart_resume);
    registers()[REG_RDI] = registers()[REG_RSP] = reinterpret_cast<greg_t>(point);
    registers()[REG_EFL] &= ~direction_flag;
  }

 private:
  [[nodiscard]] greg_t* registers() const { return context_->uc_mcontext.gregs; }

  static constexpr word red_zone = 128;
  static constexpr greg_t write_bit = 2, instruction_fetch_bit = 16;
  static constexpr greg_t trap_flag = 0x100, direction_flag = 0x400;
  // XSTATE_BV: a feature whose bit is clear is in its initial state, whatever its area holds.
  static constexpr unsigned features_offset = 512;
  static constexpr std::uint64_t rights_feature = 1U << 9;

  template <class T>
  [[nodiscard]] T& saved(unsigned offset) const {
    return *reinterpret_cast<T*>(reinterpret_cast<std::byte*>(context_->uc_mcontext.fpregs) + offset);
  }

  ucontext_t* context_;
};

}  // namespace compart::detail::arch
#pragma GCC visibility pop
