#pragma once

#include <compart/os/elf_module.hpp>
#include <set>

#include "../unwinder.hpp"
#include "assembler.hpp"

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Instructions that are run from elsewhere, so that a jump can take their place.
struct window {
  address_range range;
  std::vector<decoded_instruction> instructions;
  word island = 0;  // unless zero, it has room only for a short jump, to a long one there
};

// Where a module's long branches, tables and pointers lead. It reads at every byte, so it finds all that are
// real and some that are not.
class branch_targets {
 public:
  explicit branch_targets(const os::elf_module& module);

  [[nodiscard]] bool has(word address) const { return is_target_[address - extent_.begin]; }

 private:
  void add(word address);
  void add_pointers(address_range data);
  void add_table(word table, const os::elf_module& module);

  address_range extent_;
  std::vector<bool> is_target_;
};

// Chooses the windows for hooks in one stretch of code. No branch may lead into a window but to its start.
class window_finder {
 public:
  window_finder(const os::elf_module& module, const branch_targets& targets, word address,
                const unwound_function& function);
  window_finder(const window_finder&) = delete;
  window_finder& operator=(const window_finder&) = delete;

  // Adds to `chosen` unless one of those has the address. Throws std::runtime_error.
  void cover(word address, std::vector<window>& chosen) const;

 private:
  void add_entry(word address);
  // It takes in the chosen ones that it meets. Empty if it cannot, or would be entered in its middle.
  [[nodiscard]] window window_from(std::size_t first, word least_end,
                                   const std::vector<window>& chosen) const;
  bool add_island(window small, word lowest, word highest, std::vector<window>& chosen) const;

  const branch_targets& targets_;
  std::string bytes_;
  code_view code_{};
  std::vector<decoded_instruction> instructions_;
  std::set<word> entries_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
