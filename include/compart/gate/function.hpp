#pragma once

#include <atomic>

#include <compart/args/shape.hpp>
#include <compart/table/table.hpp>
#include <compart/thread/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct library_declaration {
  const char* name;
  const char* soname;
};

// Where a function's slot is. Modules may wrap different sets of functions, so it is found at start.
struct binding {
  std::atomic<library*> owner;
  std::size_t index;
};

// All that one COMPART_WRAP says.
struct wrapped_function {
  call_site site;
  signature type;
  const library_declaration* declared_in;
  binding* bound;

  // Our definition, and the one that the linker chose for the function's name.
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

consteval bool is_simple(const field& item) {
  const shape& means = item.means;
  const bool is_input = (means.is == kind::buffer && means.way == flow::in) || means.is == kind::text;
  return item.type.is == type_facts::category::integer ||
         (is_input && means.behind == indirection::none && !means.used_length.is_set());
}

// Whether a call needs nothing but the lock when no argument points into SAFE.
consteval bool is_plain(field_list parameters, const field& result) {
  for (std::size_t index = 0; index < parameters.count; ++index) {
    if (!is_simple(parameters.items[index])) return false;
  }
  return parameters.count <= arch::integer_argument_registers &&
         (result.type.is == type_facts::category::integer || result.type.is == type_facts::category::nothing);
}

}  // namespace compart::detail
#pragma GCC visibility pop
