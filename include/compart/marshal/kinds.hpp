#pragma once

#include <compart/marshal/ledger.hpp>

// One kind of argument may hold any other. arguments.hpp sends each to its file.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Returns what the library gets in place of a pointer. `parent` is the struct that holds it, if that is lent.
inline library_address lend(ledger& ledger, const field& what, word pointer, const siblings& around,
                            loan* parent = nullptr);
// The same past any indirection.
inline library_address lend_element(ledger& ledger, const field& what, word pointer, const siblings& around,
                                    loan* parent = nullptr);

// Returns what the application gets in place of a pointer. `callback` is the one that gets it, or null.
inline word accept(ledger& ledger, const field& what, library_address pointer, const siblings& around,
                   const signature* callback = nullptr);

// For a struct that is about to be copied.
inline void require_no_hidden_pointer(const ledger& ledger, const field& what, const record& type) {
  if (!type.hides_pointer) return;
  os::text<160> reason;
  (void)type.fields.any([&](const field& item) {
    if (item.hides_pointer)
      reason.add("its field {} holds a pointer, and is described as a value", item.name);
    return item.hides_pointer;
  });
  ledger.refuse(what, reason.c_str());
}

}  // namespace compart::detail
#pragma GCC visibility pop
