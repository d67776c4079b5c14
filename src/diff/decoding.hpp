#pragma once

#include <optional>

#include "item.hpp"

// Reads machine code. Each CPU has its own file for this.

namespace compart::diff {

// Fills in its code and the references of that.
void decode(const elf_input& file, item& function);

// Each stub of a PLT ends by jumping through a slot.
struct found_stub {
  address_range range;
  word slot;
};
std::vector<found_stub> stubs_in(const elf_input& file, address_range table);

// The function loads an entry from that address, and adds the address to it.
bool is_table_of_distances(const item& function, const reference& made);

// How far above its return address the function reads the stack. Empty if that cannot be told.
std::optional<std::size_t> size_of_stack_arguments(const elf_input& file, const item& function);

}  // namespace compart::diff
