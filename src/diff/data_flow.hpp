#pragma once

#include "build.hpp"

// What a build's code does with its registers.

namespace compart::diff {

// What may become of an address that a function has computed.
struct address_use {
  bool is_followed = false;  // to memory at or after it
  bool is_followed_back = false, is_compared = false, is_first_argument = false;
  bool escapes = false;  // to memory, a callee or the caller

  [[nodiscard]] bool is_only_compared() const { return is_compared && !escapes && !is_followed; }
};

class data_flow {
 public:
  explicit data_flow(const build& code) : build_{code} {}

  [[nodiscard]] address_use use_of(const item& function, const reference& made) const;
  // The arguments that it uses as pointers.
  [[nodiscard]] register_set followed_arguments(const item& function) const;
  // What it or its callees may change. gcc's callers keep values in the other registers.
  [[nodiscard]] register_set changed_by(const item& function) const;
  // Those that may be read before they are written, from that instruction on. With `surely` an unknown callee
  // and the caller are taken to read none.
  [[nodiscard]] register_set live_at(const item& function, std::size_t position, bool surely) const;
  [[nodiscard]] register_set arguments_of(const item& function) const;
  [[nodiscard]] register_set sure_arguments_of(const item& function) const;

  [[nodiscard]] bool can_return(const item& function) const;
  [[nodiscard]] bool is_in_loop(const item& function, std::size_t position) const;
  // Whether the instruction goes to another function, or to this one anew.
  [[nodiscard]] bool leaves(const item& function, const instruction& one) const;

 private:
  // Compilers keep a flag in a register's low byte, and leave the rest of it as it was.
  enum class part : std::uint8_t { low_byte, rest };

  [[nodiscard]] register_set live_at(const item& function, std::size_t position, bool surely, part of) const;
  // Takes a set of registers along every path, until step(instruction, set) returns an empty one.
  template <class Step>
  void walk(const item& function, std::size_t start, register_set first, Step step) const;
  [[nodiscard]] std::vector<std::size_t> successors(const item& function, std::size_t position) const;
  [[nodiscard]] address_use follow(const item& function, std::size_t start, register_set holders) const;
  void find_changes() const;

  const build& build_;
  mutable std::map<const item*, register_set> changes_, arguments_, sure_arguments_;
};

}  // namespace compart::diff
