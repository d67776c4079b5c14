#pragma once

#include <compart/arch/cpu.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Only our own key's two bits are ever changed, since other code may use other keys.

inline bool uses_keys() { return process().anchor.key_bits != 0; }

// The gate always sets write-disable. The kernel denies a key to signal handlers and older threads with
// access-disable alone, so the two can be told apart.
inline bool locked_by_gate(arch::key_rights rights) {
  return (rights & arch::write_disabled(process().key)) != 0;
}

inline void open_key() {
  if (!uses_keys()) return;
  const arch::key_rights rights = arch::read_key_rights();
  if ((rights & process().anchor.key_bits) != 0) arch::write_key_rights(rights & ~process().anchor.key_bits);
}

inline void close_key() { arch::write_key_rights(arch::read_key_rights() | process().anchor.locked_bits); }

// Opens the key while it lives, for code of ours that anyone may call.
class key_opened {
 public:
  [[gnu::noinline]] key_opened() noexcept
      : denied_{uses_keys() ? arch::read_key_rights() & process().anchor.key_bits : 0} {
    if (denied_ != 0) open_key();
  }
  key_opened(const key_opened&) = delete;
  key_opened& operator=(const key_opened&) = delete;
  [[gnu::noinline]] ~key_opened() {
    if (denied_ != 0) arch::write_key_rights(arch::read_key_rights() | denied_);
  }

 private:
  arch::key_rights denied_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
