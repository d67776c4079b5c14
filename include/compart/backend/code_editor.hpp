#pragma once

#include <compart/describe/call_counts.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>

// Patches that change a module's code: those from compart diff, and those with COMPART_PATCH_AT. Plain types
// only, since a plug-in may have another C++ library.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A plug-in has the rest of it. It lasts as long as the process.
struct code_patch {
  call_counts* counts = nullptr;
  address_range module;                     // as its file numbers addresses
  mutable os::nanoseconds stopped_for = 0;  // the longest that threads were, when it was last applied
};

// For one copy of a module, wherever that runs.
class code_editor {
 public:
  code_editor() = default;
  code_editor(const code_editor&) = delete;
  code_editor& operator=(const code_editor&) = delete;
  virtual ~code_editor() = default;

  // These are in force from now on, and no others. False if nothing has changed.
  virtual bool set(code_patch* const* patches, std::size_t count, os::line& problem) = 0;
  // Whether that would be allowed, as far as can be told with no change.
  virtual bool can_set(code_patch* const* patches, std::size_t count, os::line& problem) = 0;
  // Gives running calls of the functions that it has replaced a moment to end, and names those that have not.
  virtual void settle(const code_patch& applied, os::line& remarks) = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
