#pragma once

#include <atomic>

#include <compart/backend/backend.hpp>
#include <compart/os/relro.hpp>
#include <compart/runtime/levels.hpp>
#include <compart/table/table.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct library_declaration {
  const char* name;
  const char* soname;
  std::atomic<const compartment*>* home;
  bool shares_malloc = false, separates_user_data = false, keeps_own_heap = false;
  const char* version_function = nullptr;
  const char* system_calls = "";

  [[nodiscard]] constexpr library_declaration with(std::initializer_list<library_option> options) const {
    library_declaration changed = *this;
    for (const library_option& each : options) {
      changed.shares_malloc |= each.shares_malloc;
      changed.separates_user_data |= each.separates_user_data;
      changed.keeps_own_heap |= each.keeps_own_heap;
      if (each.version_function != nullptr) changed.version_function = each.version_function;
      if (each.system_calls != nullptr) changed.system_calls = each.system_calls;
    }
    return changed;
  }
};

// Where a function's slot is. Modules may wrap different sets of functions, so it is found at start, and is
// read-only from then on.
struct binding {
  std::atomic<library*> owner;
  std::size_t slot_offset;
  const struct wrapped_function* function;
  std::size_t counter_offset;   // in a level
  std::atomic<crossing> cross;  // null if there is no short cut
  std::size_t index;
  std::atomic<void*> found_by_patch;
};

// All that one COMPART_WRAP says.
struct wrapped_function {
  call_site site;
  signature type;
  const library_declaration* declared_in;
  binding* bound;

  // Our definition, and the one that the linker chose for the function's name; or its body, if it is
  // patchable.
  [[nodiscard]] word gate() const { return address_after(0); }
  [[nodiscard]] word symbol() const { return address_after(1); }

 private:
  // Volatile, since the compiler takes an alias and its target to be the same.
  [[nodiscard]] word address_after(std::size_t index) const {
    return reinterpret_cast<const volatile word*>(this + 1)[index];
  }
};

// A constant expression cannot erase the type of a function pointer, so the two addresses follow with theirs.
template <class Gate, class Symbol>
struct typed_function : wrapped_function {
  Gate gate_address;
  Symbol symbol_address;
};

// COMPART_WRAP specialises it.
template <auto Function>
struct wrapper_of {};

}  // namespace compart::detail
#pragma GCC visibility pop
