#pragma once

#include <compart/describe/values.hpp>
#include <compart/marshal/ledger.hpp>

// Which buffers a library gets a copy of.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Copying for a library would hand it whatever it pointed at.
[[noreturn, gnu::cold]] inline void refuse_from_library(const ledger& ledger, const field& what,
                                                        word pointer) {
  os::text<256> passed;
  passed.add("{} that it passed to {}", label(what).c_str(), ledger.function->name);
  points_into_safe(ledger.calling_level, passed.c_str(), pointer);
}

// Whether the library could not use the original.
inline bool is_hidden(const ledger& ledger, const field& what, word pointer, flow way) {
  if (!in_safe(pointer) || (way == flow::in && process().access == library_access::read)) return false;
  if (ledger.made_by == caller::library) refuse_from_library(ledger, what, pointer);
  return true;
}

// In `fail` mode an overflow has to fault before it reaches the application's objects.
inline bool needs_copy(const ledger& ledger, const field& what, word pointer, flow way) {
  return is_hidden(ledger, what, pointer, way) || (ledger.resources != nullptr && flows_out(way));
}

// A buffer that cannot be copied stays where it is, which will do only if that is SHARED.
[[gnu::cold]] inline void do_without_copy(const ledger& ledger, const field& what, word pointer,
                                          const char* reason) {
  if (in_safe(pointer)) {
    os::die("{} cannot take {} from SAFE: {}. Use a SHARED buffer.", ledger.function->name,
            label(what).c_str(), reason);
  }
  static constinit std::atomic<bool> said;
  if (said.exchange(true)) return;
  os::say("{} gets {} with no guard page after it: {}. This is said once.", ledger.function->name,
          label(what).c_str(), reason);
}

inline bool can_copy(const ledger& ledger, const field& what, word pointer, std::size_t size) {
  const char* reason = nullptr;
  if (what.means.stays_in_place) {
    reason = "the library goes on using it after the call";
  } else if (size == words::unknown_length && what.means.length.from == amount::source::computed) {
    reason = "its length is not known";
  } else if (!in_safe(pointer) && size > process().safe.size) {
    reason = "its length is more than the machine's memory";
  }
  if (reason != nullptr) do_without_copy(ledger, what, pointer, reason);
  return reason == nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
