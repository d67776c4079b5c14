#pragma once

#include <compart/os/memory.hpp>
#include <compart/runtime/options.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr std::size_t most_libraries = 32;

// The settings that each library may have for itself.
struct policy {
  backend_kind kind;
  violation_mode on_violation;
  backend_kind
      kind_by_name;  // for a library with no descriptions; one that isolates if the list has no other
};

// Of the libraries that the settings name, loaded or not. Read-only once started.
struct policy_table {
  struct entry {
    os::text<64> name;
    policy chosen;
  };

  [[nodiscard]] const policy* find(std::string_view name) const {
    for (const entry& each : std::span{entries, count}) {
      if (same_library(each.name.c_str(), name)) return &each.chosen;
    }
    return nullptr;
  }

  std::size_t count = 0;
  entry entries[most_libraries];
};

// What is in force for a loaded library. It lies in a read-only page.
struct compartment {
  backend_kind kind;
  violation_mode on_violation;
  std::size_t index;
  address_range code;
  bool shares_malloc;
  const class backend* backend;
  class remote_copy* remote;  // null unless the back end isolates
  std::size_t number;         // tells it from every other copy of the library

  [[nodiscard]] bool is_protected() const { return kind != backend_kind::none; }
  [[nodiscard]] bool fails_calls() const { return is_protected() && on_violation == violation_mode::fail; }
};

}  // namespace compart::detail
#pragma GCC visibility pop
