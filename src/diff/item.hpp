#pragma once

#include <set>

#include "elf_input.hpp"

// The parts of a build: functions, data, and the references between them.

namespace compart::diff {

// A bit for each register; x86_64/registers.hpp says which.
using register_set = std::uint64_t;

struct instruction {
  enum class flow : std::uint8_t { next, call, jump, branch, returns, stops, undecodable };

  word address = 0;
  register_set reads = 0;                   // for their values
  register_set points_with = 0;             // to memory that it reads or writes
  register_set writes = 0, overwrites = 0;  // the second leaves nothing of the old value
  register_set reads_beyond_low_byte = 0, overwrites_low_byte = 0;
  std::uint32_t first_reference = 0;  // among its function's
  std::uint16_t operation = 0;
  std::uint8_t length = 0, reference_count = 0;
  flow goes = flow::next;
  bool compares = false, copies = false, stores = false, reaches_back = false;
};

struct reference {
  enum class form : std::uint8_t { relative8, relative32, absolute32, absolute64 };
  enum class use : std::uint8_t {
    branch,
    access,   // to `size` bytes, right there
    indexed,  // an access at some distance from there
    address,
    unwinding,
  };

  word place = 0, from = 0;  // a relative one counts from the second
  word target = 0;           // zero for an import
  form as = form::absolute64;
  use is_for = use::address;
  bool may_be_number = false;  // without PIE, nothing marks an address
  std::uint32_t size = 0;      // of an access, or of an element that is indexed
  std::uint32_t instruction = 0;
  const elf_relocation* relocation = nullptr;

  [[nodiscard]] std::size_t width() const {
    return as == form::relative8 ? 1 : as == form::absolute64 ? 8 : 4;
  }
  [[nodiscard]] const elf_symbol* symbol() const {
    return relocation != nullptr ? relocation->symbol : nullptr;
  }
  [[nodiscard]] bool takes_address() const { return is_for == use::address || is_for == use::indexed; }
};

struct item;

// By address, so that what is printed and written does not depend on the heap.
struct by_address {
  bool operator()(const item* left, const item* right) const;
};
using item_set = std::set<const item*, by_address>;

struct item {
  enum class kind : std::uint8_t {
    function,
    stub,  // in the PLT
    slot,  // in the GOT, filled by the loader
    variable,
    constant,
    copy,    // an executable's room for a library's variable
    marker,  // a name for a place, such as the end of a section
    anonymous,
  };

  // The compiler moves a function's unlikely paths to a part of their own.
  struct part {
    address_range range;
    std::size_t first_instruction = 0;
  };

  kind is = kind::anonymous;
  address_range range;
  std::vector<const elf_symbol*> symbols{};
  std::string key{};  // for pairing, if it has no symbol
  bool is_exported = false, is_writable = false;
  bool is_address_taken = false;
  bool has_labels = false;  // data or code holds addresses inside it

  std::vector<part> parts{};
  std::vector<instruction> code{};  // without padding
  std::vector<reference> references{};
  std::vector<word> handlers{};  // its exception table, in terms that do not depend on addresses
  std::vector<std::pair<word, word>> frames{};  // where each entry of .eh_frame starts to apply, and lies
  item_set users{};

  [[nodiscard]] bool is_code() const { return is == kind::function || is == kind::stub; }
  [[nodiscard]] bool is_named_data() const {
    return is == kind::variable || is == kind::constant || is == kind::copy;
  }
  // Calls may come that no direct branch in this file shows.
  [[nodiscard]] bool has_unknown_callers() const { return is_exported || is_address_taken; }
  [[nodiscard]] std::string_view symbol_name() const { return symbols.empty() ? key : symbols.front()->name; }
  // As the source has it.
  [[nodiscard]] std::string name() const;

  // Of the instruction at or after the address. The end of a part belongs to it.
  [[nodiscard]] std::size_t position_of(word address) const;
  [[nodiscard]] const part* part_at(word address) const;
  [[nodiscard]] std::span<const reference> references_of(const instruction& one) const {
    return std::span{references}.subspan(one.first_reference, one.reference_count);
  }
};

std::string demangled(std::string_view name);
// Such as "f, g and 3 more".
std::string names_of(const item_set& items);

}  // namespace compart::diff
