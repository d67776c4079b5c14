#pragma once

#include <cpuid.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdint>

#include <compart/arch/x86_64/key_rights.hpp>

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
    const auto error = context_->uc_mcontext.gregs[REG_ERR];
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

 private:
  static constexpr greg_t write_bit = 2, instruction_fetch_bit = 16;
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
