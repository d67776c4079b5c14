#pragma once

#include "builds.hpp"
#include "redirect/x86_64/assembler.hpp"

// The machine code between old functions and new ones. Each CPU has its own file for this.

namespace compart::diff {

using detail::assembler;

struct entry_site {
  word jump = 0;         // where the jump to the new function goes
  address_range unsafe;  // no thread may be there when that is written
  // Does what the old function does, from outside it.
  std::optional<assembler> old_body;
  std::string obstacle;  // why there can be no jump
};

entry_site plan_entry(const build& in, const item& function);
// Their branches could not be made to lead elsewhere.
bool has_short_callers(const build& in, const item& function);

struct framed_code {
  assembler code;
  std::string frame_rules;  // DWARF's call frame instructions
};

// Calls the function, and keeps those registers. Throws std::runtime_error.
framed_code register_keeper(const studied_build& in, const item& function, register_set kept);

// Adds one to the call_counts, and goes on to the function. Its one reference that is no branch is to those
// counts.
assembler call_counter(word function);

// A function that only returns that address.
assembler returning_address(word address);

// Does what the instruction does with another module's variable, whose address is in the slot, and goes on
// after it. Empty if that cannot be done.
std::optional<assembler> through_slot(const build& in, const instruction& one, const reference& made,
                                      word slot, word offset);

}  // namespace compart::diff
