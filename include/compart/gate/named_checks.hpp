#pragma once

#include <compart/handles/record.hpp>
#include <compart/os/elf_module.hpp>
#include <compart/table/named.hpp>
#include <compart/table/routes.hpp>

// A call by name reaches the library's first copy, with its arguments as they are. These refuse it where that
// would give another result than the described functions lead the program to expect.

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[noreturn, gnu::cold]] inline void refuse_named_call(const call_site& site, const char* reason,
                                                      const char* remedy) {
  os::die("{}:{} has no description, and cannot be called: {}. Describe it with COMPART_WRAP, or {}.",
          site.library, site.function, reason, remedy);
}

inline void check_handle_for_named_call(const named_function& function, word value) {
  const library& owner = *function.owner->library;
  const route* routed = find_route(owner, value);
  const handle_record* known = find_handle(value);
  if ((known != nullptr && known->is_poisoned()) || (routed != nullptr && routed->copy->has_expired()))
    refuse_named_call(function.site, "it is given a poisoned handle", "only destroy that handle");
  if (routed != nullptr && routed->copy != owner.first_copy)
    refuse_named_call(function.site, "it is given a handle of another copy of the library",
                      "revert the upgrade or hardening");
  if (known != nullptr && (known->in_library != 0 || known->is_stand_in))
    refuse_named_call(function.site, "it is given a handle that the library knows only as a copy",
                      "keep the handle out of SAFE and the library out of a helper");
  if (known != nullptr && (known->pending_input != nullptr || known->pinned != nullptr))
    refuse_named_call(function.site, "it is given a handle whose buffers the library knows only as copies",
                      "keep them out of SAFE");
}

inline bool is_called_by_exempt_module(const arch::caller_registers& caller) {
  if (*process().allow_ungated == '\0') return false;
  const os::elf_module module = os::module_containing(bytes_at(caller.return_address));
  return module.found() && list_contains(process().allow_ungated, os::file_name(module.path()));
}

// For a library that has described functions too.
inline void check_named_call(level& frame, const named_function& function) {
  const library& owner = *function.owner->library;
  const slot& first = pin(frame, owner, 0);
  const library_copy& front =
      *reinterpret_cast<const table*>(address_of(&first) - table::offset_of(0))->copies.front();
  for (const word value : frame.named.arguments) check_handle_for_named_call(function, value);
  if (front.compartment.remote != nullptr && !frame.named.lock.stays_open)
    refuse_named_call(function.site,
                      front.compartment.kind == backend_kind::sealed
                          ? "the library runs in a sealed compartment"
                          : "the library runs in a helper process",
                      "use the pkey or mprotect back end");
  static constinit std::atomic<std::size_t> explained_for;
  if (front.compartment.remote == nullptr && &front != owner.first_copy &&
      explained_for.exchange(front.compartment.number) != front.compartment.number) {
    os::say(
        "{}:{} has no description, so it still runs in the copy of the library that was upgraded. Describe "
        "it with COMPART_WRAP.",
        function.site.library, function.site.function);
  }
  frame.pinned.store(nullptr, std::memory_order_release);
}

}  // namespace compart::detail
#pragma GCC visibility pop
