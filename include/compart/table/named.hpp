#pragma once

#include <compart/table/table.hpp>

// The functions of a library that are gated by name. All of this is read-only.

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct named_owner {
  address_range code;
  std::size_t counter_offset;  // in a level
  const struct library* library;
};

struct named_function {
  word entry;  // where its stub leads
  word target;
  const named_owner* owner;
  call_site site;
  bool is_address_shared = false;  // the library's own code has been made to use the stub's
};

// A stub and a record for each of the library's symbols, by its index. The target is zero where it has no
// gate.
struct named_exports {
  address_range pages;  // of this and the records
  named_owner owner;
  named_owner outsider;  // of what is not the library's own
  std::span<named_function> functions;
  std::span<const arch::export_stub> stubs;

  [[nodiscard]] address_range stub_code() const { return {address_of(stubs.data()), stubs.size_bytes()}; }
  // Null unless the address is a stub's.
  [[nodiscard]] const named_function* behind(word stub) const {
    return stub_code().contains(stub) ? &functions[(stub - stub_code().begin) / sizeof(arch::export_stub)]
                                      : nullptr;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
