#pragma once

#include <map>
#include <optional>
#include <set>

#include "elf_input.hpp"

namespace compart::diff {

// A struct, a union, a class or an enum.
struct type_layout {
  struct member {
    std::string name;
    word offset;       // in bits; or an enumerator's value
    std::string type;  // only what decides how its bytes are read
    bool operator==(const member&) const = default;
  };

  int tag = 0;
  word size = 0;
  std::vector<member> members;
  bool operator==(const type_layout&) const = default;
};

struct described_type {
  std::vector<type_layout> layouts;  // files may each have their own of one name
  std::set<word> units;              // that define it
  bool is_local_variable = false;
  bool may_be_stored = false;  // something points to one, or one is static, a member or an argument
  bool is_closure = false;
};

struct described_function {
  enum class result : std::uint8_t { none, integer, floating, aggregate };

  std::string signature;
  result returns = result::none;
  bool has_own_convention = false;  // the compiler has changed its arguments
  word unit = 0;
};

// Of two types as they are spelled here.
bool are_read_alike(std::string_view one, std::string_view other);

// What DWARF says of a build. All is empty if it has none with types.
class debug_info {
 public:
  explicit debug_info(const elf_input& file);

  // Zero if it is not known.
  [[nodiscard]] int line_at(word address) const;
  // Null if its file has no types.
  [[nodiscard]] const described_function* function_at(word address) const;
  // With `in_depth`, also all types that it leads to. Empty if it is not known.
  [[nodiscard]] std::string type_of_variable(word address, bool in_depth = false) const;

  // Empty if it is not known.
  [[nodiscard]] std::string name_of_variable(word address) const;

  std::map<std::string, described_type> types;
  std::set<std::string>
      optimised_away;  // variables outside functions that have neither a place nor one value
  std::map<std::string, std::set<word>>
      inlined_in;  // the entries of functions, by the name of what is inlined

 private:
  struct scope;

  void read_children(Dwarf_Die parent, const scope& around);
  void read(Dwarf_Die& entry, const scope& around, int& unnamed_types);
  void read_type_or_namespace(Dwarf_Die& entry, const scope& around, int& unnamed_types);
  void read_function(Dwarf_Die& entry, scope within);
  void read_variable(Dwarf_Die& entry, const scope& around);
  void add_type(Dwarf_Die& entry, const std::string& name, const scope& around);

  const elf_input& file_;
  std::map<word, described_function> functions_;
  std::map<word, Dwarf_Die> variables_;
  std::set<word> units_with_types_;
  std::set<const void*> imported_;
  // By where their entries lie, since a type may be used before it is defined.
  std::map<const void*, std::string> names_;
  std::set<const void*> stored_, local_;
};

}  // namespace compart::diff
