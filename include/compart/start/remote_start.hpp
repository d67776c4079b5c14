#pragma once

#include <compart/backend/remote.hpp>
#include <compart/runtime/helpers.hpp>
#include <compart/table/registry.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Loads the plug-in, and has it make ready for that back end. Null on failure. No mutex of ours may be held.
[[gnu::cold]] inline const remote_services* start_remote_services(backend_kind kind, os::line& problem) {
  const remote_services* services = process().libraries->remote;
  if (services == nullptr) {
    void* start = plug_in_function("compart-remote.so", "compart_start_remote", problem);
    if (start == nullptr) return nullptr;
    services = reinterpret_cast<const remote_services* (*)()>(start)();
  }
  return services->prepare(kind, problem) ? process().libraries->remote = services : nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
